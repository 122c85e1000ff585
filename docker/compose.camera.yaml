# A real camera, through the vendor's GenTL producer as installed on the host.
services:
  monitor:
    environment:
      MELTWATCH_SOURCE: genicam
      GENICAM_GENTL64_PATH: ${GENTL_PATH:?the folder of the .cti file; set it in docker/.env}
    volumes:
      # At the same path, since a producer finds its libraries relative to itself, or by that path.
      - type: bind
        source: ${VENDOR_DIR:?the vendor's whole folder; set it in docker/.env}
        target: ${VENDOR_DIR}
        read_only: true
