"""From frames to verdicts: laser gating, pool geometry and the model."""
