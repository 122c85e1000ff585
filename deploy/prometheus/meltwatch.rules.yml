# Alerts about the monitor itself. Defects reach the cell as alarms, over MQTT or OPC UA.
groups:
  - name: meltwatch
    rules:
      - alert: MeltwatchNotScraped
        expr: absent(up{job="meltwatch"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Prometheus has no target in the job meltwatch; add the monitors.

      - alert: MeltwatchDown
        expr: up{job="meltwatch"} == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cell }} is not monitored: the monitor does not answer."

      - alert: MeltwatchFault
        expr: meltwatch_state{state="fault"} == 1
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cell }} is not monitored: /health names the fault."

      - alert: MeltwatchBrokerDown
        expr: meltwatch_broker_up == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cell }} cannot publish: the broker does not answer."

      - alert: MeltwatchHung
        expr: >-
          meltwatch_healthy == 0
          unless meltwatch_broker_up == 0
          unless ignoring (state) meltwatch_state{state="fault"} == 1
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cell }} is not monitored: the loop is stuck; restart the monitor."

      - alert: MeltwatchRestarting
        expr: changes(process_start_time_seconds{job="meltwatch"}[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} keeps restarting; read its log."

      - alert: MeltwatchLosingFrames
        expr: >-
          sum without (cause) (rate(meltwatch_frames_lost_total[5m]))
          / rate(meltwatch_frames_seen_total[5m]) > 0.001
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} loses over 0.1% of its frames; run meltwatch doctor."

      - alert: MeltwatchSlow
        expr: >-
          histogram_quantile(0.99, rate(meltwatch_latency_seconds_bucket{stage="total"}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} takes over 50 ms for 1% of its verdicts; run meltwatch doctor."

      - alert: MeltwatchNotRecording
        expr: meltwatch_recording_ok == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} cannot record: its disk is full or failing."

      - alert: MeltwatchNoModel
        expr: meltwatch_model{model=""}
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} has no model, so it finds no defects."

      - alert: MeltwatchDrift
        expr: meltwatch_drift > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} no longer looks like its training frames; check the window."

      - alert: MeltwatchUnacknowledged
        expr: meltwatch_alarms_unacknowledged > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} has had unacknowledged alarms for 30 minutes."
