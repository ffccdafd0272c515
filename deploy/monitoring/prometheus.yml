global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: doorbuster
    static_configs:
      - targets: ["gateway:9080", "order-worker:8081"]
