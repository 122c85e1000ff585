#!/bin/sh
# Tell cell1 that the job demo-1 has begun. Further arguments go to mosquitto_pub.
exec mosquitto_pub -q 1 -t meltwatch/cell1/context -m '{"job": "demo-1", "layer": 1}' "$@"
