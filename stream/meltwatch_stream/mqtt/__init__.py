"""MQTT: the connection, the embedded broker and subscribing."""
