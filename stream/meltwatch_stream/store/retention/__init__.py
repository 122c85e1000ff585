"""What goes first when the quota or the disk is full, so that evidence lasts `keep_days`."""
