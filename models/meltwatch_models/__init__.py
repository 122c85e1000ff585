"""The model file: its contract, frame preparation and inference."""
