"""One module per command. Each imports its work when called, so that `--help` starts fast."""
