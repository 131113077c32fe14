# promtool test rules alerts_test.yml
# In each case n1 has the problem, and n2 is its nearest healthy twin.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: one error alerts and then clears; a warning and a restart do not
    interval: 1m
    input_series:
      - series: gpuhandle_findings_total{instance="n1", kind="double-unmap", severity="error"}
        values: 0+0x4 1+0x30
      - series: gpuhandle_findings_total{instance="n2", kind="leak", severity="warning"}
        values: 0+5x35
      - series: gpuhandle_findings_total{instance="n2", kind="double-unmap", severity="error"}
        values: 3+0x4 0+0x30
    alert_rule_test:
      - {eval_time: 4m, alertname: GpuHandleMisuse}
      - eval_time: 6m
        alertname: GpuHandleMisuse
        exp_alerts:
          - exp_labels: {instance: n1, kind: double-unmap, severity: warning}
            exp_annotations:
              summary: double-unmap on n1
              description: Run `gpuhandle-trace findings` there for the job and its stacks.
      - {eval_time: 6m, alertname: GpuHandleCrash}
      - {eval_time: 25m, alertname: GpuHandleMisuse}

  - name: a crash has an alert of its own
    interval: 1m
    input_series:
      - series: gpuhandle_findings_total{instance="n1", kind="crash", severity="error"}
        values: 0 0 1 1
      - series: gpuhandle_findings_total{instance="n2", kind="crash", severity="error"}
        values: 1 1 1 1
    alert_rule_test:
      - {eval_time: 3m, alertname: GpuHandleMisuse}
      - eval_time: 3m
        alertname: GpuHandleCrash
        exp_alerts:
          - exp_labels: {instance: n1, kind: crash, severity: warning}
            exp_annotations:
              summary: A traced process crashed on n1
              description: Run `gpuhandle-trace findings` there for the calls that were in flight.

  - name: steady loss alerts; one burst does not
    interval: 1m
    input_series:
      - {series: 'gpuhandle_lost_events_total{instance="n1"}', values: 0+100x20}
      - {series: 'gpuhandle_lost_events_total{instance="n2"}', values: 0+0x10 9000+0x9}
    alert_rule_test:
      - eval_time: 13m
        alertname: GpuHandleEventsLost
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations:
              summary: gpuhandled on n1 keeps losing events
              description: Faults may go unseen. Give it a larger buffer, or skip the busiest functions.

  - name: a busy daemon alerts; another busy program does not
    interval: 1m
    input_series:
      - {series: 'gpuhandle_build_info{job="gpuhandle", instance="n1"}', values: 1+0x30}
      - {series: 'gpuhandle_build_info{job="gpuhandle", instance="n2"}', values: 1+0x30}
      - {series: 'process_cpu_seconds_total{job="gpuhandle", instance="n1"}', values: 0+45x30}
      - {series: 'process_cpu_seconds_total{job="gpuhandle", instance="n2"}', values: 0+20x30}
      - {series: 'process_cpu_seconds_total{job="other", instance="n2"}', values: 0+60x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: GpuHandleDaemonBusy
        exp_alerts:
          - exp_labels: {job: gpuhandle, instance: n1, severity: info}
            exp_annotations:
              summary: gpuhandled on n1 uses over half of a core
              description: Skip the busiest functions, or watch fewer cgroups.

  - name: a daemon that stays stalled or down alerts; a short gap does not
    interval: 1m
    input_series:
      - {series: 'gpuhandle_healthy{instance="n1"}', values: 1 0+0x9}
      - {series: 'gpuhandle_healthy{instance="n2"}', values: 1+0x7 0 1}
      - {series: 'up{job="gpuhandle", instance="n1"}', values: 1 0+0x9}
      - {series: 'up{job="gpuhandle", instance="n2"}', values: 1+0x6 0 0 1}
    alert_rule_test:
      - eval_time: 8m
        alertname: GpuHandleDaemonStalled
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical}
            exp_annotations:
              summary: The main loop of gpuhandled on n1 has stalled
              description: Jobs go on, but nothing is checked. Look for a hung file system, and restart it.
      - eval_time: 8m
        alertname: GpuHandleDaemonDown
        exp_alerts:
          - exp_labels: {job: gpuhandle, instance: n1, severity: critical}
            exp_annotations:
              summary: gpuhandled on n1 does not answer
              description: Jobs go on, but nothing is checked. See `journalctl -u gpuhandled` there.
