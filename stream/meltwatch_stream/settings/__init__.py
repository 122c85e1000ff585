"""A cell's settings: what they are, how they are read, and the commented file."""

from meltwatch_stream.settings.loading import load_settings
from meltwatch_stream.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
