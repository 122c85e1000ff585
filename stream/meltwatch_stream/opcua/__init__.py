"""The OPC UA server: a process of its own between the broker and a PLC."""
