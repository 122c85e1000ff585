#!/bin/sh
# Print every cell's alarms, one line of JSON each, after the topic.
# Arguments go to mosquitto_sub: -h HOST -p 8883 --cafile ca.pem -u viewer -P PASSWORD
exec mosquitto_sub -q 1 -v -t 'meltwatch/+/alarm' "$@"
