global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - meltwatch.rules.yml

scrape_configs:
  - job_name: meltwatch
    # The cell is named here too, so that a monitor that is down still has a name.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9464"]
        labels: { cell: cell1 }
