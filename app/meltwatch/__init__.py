"""The meltwatch commands."""
