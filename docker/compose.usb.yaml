# USB3 Vision, on top of compose.camera.yaml.
services:
  monitor:
    # The whole bus, since a camera that is plugged in again gets a new device number.
    volumes:
      - /dev/bus/usb:/dev/bus/usb
      - /run/udev:/run/udev:ro
    device_cgroup_rules: ["c 189:* rw"]
    group_add: ["${USB_GROUP_ID:?the group that owns the camera's device; set it in docker/.env}"]
