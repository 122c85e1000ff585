"""Where verdicts and counts go."""
