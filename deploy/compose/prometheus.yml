global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files:
  - alerts/*.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: gdrwatch
    static_configs:
      - targets: ["127.0.0.1:9401"]
