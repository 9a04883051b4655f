# The host names are those of compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: stream-detector
    static_configs:
      - targets: ["detector-1:8000", "detector-2:8000"]
