"""The build report, and the pictures, charts and wording that the console shares with it."""
