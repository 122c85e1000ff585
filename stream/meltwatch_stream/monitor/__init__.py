"""The running monitor: its loop, assembly, status and requests."""
