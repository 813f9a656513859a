global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: reach
    dns_sd_configs:
      - names: [reach-registry, reach-protocol-tracker, reach-router, reach-scheduler, reach-gateway]
        type: A
        port: 8080
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
