# One cell, with its broker, console, Prometheus and Grafana. See docs/deploy.md.
# GigE Vision needs the host's network, so every service uses it, and binds to 127.0.0.1.
name: meltwatch

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: [/tmp]
  logging: { driver: local }

x-cell: &cell
  <<: *service
  build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
  init: true
  environment:
    MELTWATCH_CONFIG: /etc/meltwatch/cell.toml
    MELTWATCH_MQTT__PASSWORD: ${MQTT_CELL_PASSWORD:?set it in docker/.env}
  volumes:
    - ./cell:/etc/meltwatch:ro
    - data:/data

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0
    user: mosquitto
    environment:
      CELL: ${MQTT_CELL_PASSWORD:?set it in docker/.env}
      PLC: ${MQTT_PLC_PASSWORD:?set it in docker/.env}
      VIEWER: ${MQTT_VIEWER_PASSWORD:?set it in docker/.env}
    entrypoint: [sh, -euc]
    command:
      - |
        umask 077
        cat /mosquitto/config/meltwatch.acl > /tmp/acl
        mosquitto_passwd -c -b /tmp/passwords cell1 "$$CELL"
        mosquitto_passwd -b /tmp/passwords cell1-plc "$$PLC"
        mosquitto_passwd -b /tmp/passwords viewer "$$VIEWER"
        exec /usr/sbin/mosquitto -c /mosquitto/config/mosquitto.conf
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ../deploy/mosquitto/meltwatch.acl:/mosquitto/config/meltwatch.acl:ro
      - mosquitto:/mosquitto/data

  monitor:
    <<: *cell
    command: [run]
    depends_on: [mosquitto]
    stop_grace_period: 45s
    cpu_shares: 8192
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/health")
      interval: 15s
      timeout: 5s
      start_period: 1m

  console:
    <<: *cell
    command: [console]
    depends_on: [monitor]

  opcua:
    <<: *cell
    profiles: [opcua]
    command: [opcua]
    depends_on: [mosquitto]

  # docker compose run --rm training retrain
  training:
    <<: *cell
    profiles: [training]
    build: { context: .., dockerfile: docker/Dockerfile, target: training }
    restart: "no"
    cpu_shares: 128

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.listen-address=127.0.0.1:9090
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=5GB
    volumes:
      - ../deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in docker/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/meltwatch.json
      # Cells are often offline.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ../deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  data:
  mosquitto:
  prometheus:
  grafana:
