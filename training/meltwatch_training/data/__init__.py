"""Data sets: their labels, groups and splits."""
