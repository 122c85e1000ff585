"""Sources, the monitor loop, alarms, MQTT and metrics."""
