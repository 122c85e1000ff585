"""The model card: one self-contained HTML page about a training."""
