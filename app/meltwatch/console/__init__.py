"""The operator console: a web server beside the monitor, joined to it by MQTT and its folder."""
