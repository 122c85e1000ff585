"""Looking back at jobs, for reports and the console."""
