"""The running monitor: its loop, recipe, status and requests."""
