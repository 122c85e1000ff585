apiVersion: 1
providers:
  - name: meltwatch
    type: file
    options:
      path: /etc/grafana/dashboards
