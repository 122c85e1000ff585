"""Choosing, validating and calibrating a model."""
