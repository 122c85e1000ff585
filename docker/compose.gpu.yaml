# An NVIDIA GPU, through the NVIDIA Container Toolkit.
x-gpu: &gpu
  resources:
    reservations:
      devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  monitor:
    build: { target: cuda }
    deploy: *gpu
  training:
    deploy: *gpu
