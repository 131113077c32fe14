groups:
  - name: gpuhandle
    rules:
      - alert: GpuHandleMisuse
        expr: increase(gpuhandle_findings_total{severity="error", kind!="crash"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.instance }}"
          description: Run `gpuhandle-trace findings` there for the job and its stacks.

      - alert: GpuHandleCrash
        expr: increase(gpuhandle_findings_total{severity="error", kind="crash"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A traced process crashed on {{ $labels.instance }}
          description: Run `gpuhandle-trace findings` there for the calls that were in flight.

      - alert: GpuHandleEventsLost
        expr: increase(gpuhandle_lost_events_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: gpuhandled on {{ $labels.instance }} keeps losing events
          description: Faults may go unseen. Give it a larger buffer, or skip the busiest functions.

      - alert: GpuHandleDaemonBusy
        expr: rate(process_cpu_seconds_total[5m]) > 0.5 and on (job, instance) gpuhandle_build_info
        for: 15m
        labels:
          severity: info
        annotations:
          summary: gpuhandled on {{ $labels.instance }} uses over half of a core
          description: Skip the busiest functions, or watch fewer cgroups.

      - alert: GpuHandleDaemonStalled
        expr: gpuhandle_healthy == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The main loop of gpuhandled on {{ $labels.instance }} has stalled
          description: Jobs go on, but nothing is checked. Look for a hung file system, and restart it.

      - alert: GpuHandleDaemonDown
        expr: up{job="gpuhandle"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: gpuhandled on {{ $labels.instance }} does not answer
          description: Jobs go on, but nothing is checked. See `journalctl -u gpuhandled` there.
