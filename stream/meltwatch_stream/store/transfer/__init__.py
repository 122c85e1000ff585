"""Copying a job between data folders."""
