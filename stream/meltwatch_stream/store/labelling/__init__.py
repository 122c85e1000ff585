"""Stored labels, their kinds and their history."""
