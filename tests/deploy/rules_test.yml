# For promtool. Each cell has one trouble, which must raise its own alert and no other.
rule_files: [../../deploy/prometheus/meltwatch.rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="meltwatch", cell="well"}', values: 1x70 }
      - { series: 'meltwatch_healthy{cell="well"}', values: 1x59 0 1x9 }
      - { series: 'meltwatch_broker_up{cell="well"}', values: 1x70 }
      - { series: 'meltwatch_state{cell="well", state="fault"}', values: 0x70 }
      - { series: 'meltwatch_state{cell="well", state="idle"}', values: 1x70 }
      - { series: 'meltwatch_model{cell="well", model="8c1d42e0"}', values: 1x70 }
      - { series: 'meltwatch_recording_ok{cell="well"}', values: 1x70 }
      - { series: 'meltwatch_drift{cell="well"}', values: 0.9x70 }
      - { series: 'meltwatch_alarms_unacknowledged{cell="well"}', values: 0x50 1x19 }
      - { series: 'meltwatch_frames_seen_total{cell="well"}', values: 0+60000x70 }
      - { series: 'meltwatch_frames_lost_total{cell="well", cause="dropped"}', values: 0+10x70 }
      - { series: 'process_start_time_seconds{job="meltwatch", cell="well"}', values: 1x54 2x15 }
      - series: 'meltwatch_latency_seconds_bucket{cell="well", stage="total", le="0.05"}'
        values: 0+995x70
      - series: 'meltwatch_latency_seconds_bucket{cell="well", stage="total", le="0.1"}'
        values: 0+1000x70
      - series: 'meltwatch_latency_seconds_bucket{cell="well", stage="total", le="+Inf"}'
        values: 0+1000x70

      - { series: 'up{job="meltwatch", cell="down"}', values: 0x70 }
      - { series: 'meltwatch_healthy{cell="fault"}', values: 0x70 }
      - { series: 'meltwatch_state{cell="fault", state="fault"}', values: 1x70 }
      - { series: 'meltwatch_healthy{cell="cut off"}', values: 0x70 }
      - { series: 'meltwatch_broker_up{cell="cut off"}', values: 0x70 }
      - { series: 'meltwatch_healthy{cell="hung"}', values: 0x70 }
      - { series: 'meltwatch_broker_up{cell="hung"}', values: 1x70 }
      - { series: 'meltwatch_state{cell="hung", state="fault"}', values: 0x70 }
      - { series: 'meltwatch_state{cell="hung", state="monitoring"}', values: 1x70 }
      - { series: 'process_start_time_seconds{job="meltwatch", cell="loop"}', values: 0+60x70 }
      - { series: 'meltwatch_frames_seen_total{cell="lossy"}', values: 0+60000x70 }
      - { series: 'meltwatch_frames_lost_total{cell="lossy", cause="dropped"}', values: 0+40x70 }
      - { series: 'meltwatch_frames_lost_total{cell="lossy", cause="overrun"}', values: 0+40x70 }
      - series: 'meltwatch_latency_seconds_bucket{cell="slow", stage="total", le="0.05"}'
        values: 0+980x70
      - series: 'meltwatch_latency_seconds_bucket{cell="slow", stage="total", le="0.1"}'
        values: 0+1000x70
      - series: 'meltwatch_latency_seconds_bucket{cell="slow", stage="total", le="+Inf"}'
        values: 0+1000x70
      - { series: 'meltwatch_recording_ok{cell="full"}', values: 0x70 }
      - { series: 'meltwatch_model{cell="new"}', values: 1x70 }
      - { series: 'meltwatch_drift{cell="fouled"}', values: 1.2x70 }
      - { series: 'meltwatch_alarms_unacknowledged{cell="ignored"}', values: 2x70 }
    promql_expr_test:
      - expr: count by (alertname, cell) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples:
          - { labels: '{alertname="MeltwatchDown", cell="down"}', value: 1 }
          - { labels: '{alertname="MeltwatchFault", cell="fault"}', value: 1 }
          - { labels: '{alertname="MeltwatchBrokerDown", cell="cut off"}', value: 1 }
          - { labels: '{alertname="MeltwatchHung", cell="hung"}', value: 1 }
          - { labels: '{alertname="MeltwatchRestarting", cell="loop"}', value: 1 }
          - { labels: '{alertname="MeltwatchLosingFrames", cell="lossy"}', value: 1 }
          - { labels: '{alertname="MeltwatchSlow", cell="slow"}', value: 1 }
          - { labels: '{alertname="MeltwatchNotRecording", cell="full"}', value: 1 }
          - { labels: '{alertname="MeltwatchNoModel", cell="new"}', value: 1 }
          - { labels: '{alertname="MeltwatchDrift", cell="fouled"}', value: 1 }
          - { labels: '{alertname="MeltwatchUnacknowledged", cell="ignored"}', value: 1 }

  - input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="MeltwatchNotScraped"}', value: 1 }
