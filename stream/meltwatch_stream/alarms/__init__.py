"""From verdicts and faults to alarms."""
