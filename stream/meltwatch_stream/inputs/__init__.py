"""What reaches the monitor besides frames."""
