"""Stored labels, and the labelled frames and groups that training reads."""
