"""Augmentation: varied copies of training frames (Leyendecker et al., 2023)."""
