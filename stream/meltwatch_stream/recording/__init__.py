"""Recording verdicts and chosen frames, off the monitor's thread."""
