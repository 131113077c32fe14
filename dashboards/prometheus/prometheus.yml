# Works as it is on one node whose daemon has `listen = 9464` in its [http] section. For a cluster,
# list the nodes. Keep the job's name: the alert GpuHandleDaemonDown selects by it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gpuhandle
    static_configs:
      - targets: ["127.0.0.1:9464"]
