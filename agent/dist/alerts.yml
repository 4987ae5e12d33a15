# Prometheus rules for the agents' /metrics. They still work while the collector is out of reach.
groups:
  - name: tally-agent
    rules:
      - alert: TallyAgentLosingSamples
        expr: |
          sum without (outcome) (rate(tally_agent_samples_total{outcome="lost"}[10m]))
            / sum without (outcome) (rate(tally_agent_samples_total{outcome=~"kept|lost|dropped"}[10m]))
            > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its samples"
          description: They do not fit the ring. Lower the capture's rate, or give the agent more CPU.

      - alert: TallySpoolFilling
        expr: |
          tally_agent_spool_bytes / tally_agent_spool_limit_bytes > 0.5
            or predict_linear(tally_agent_spool_bytes[30m], 4 * 3600) / tally_agent_spool_limit_bytes > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The spool of {{ $labels.instance }} is filling
          description: Once it is full, the oldest stacks go. The agent's /v1/status says why uploads fail.

      - alert: TallySpoolOverflowed
        expr: |
          increase(tally_agent_spool_stubbed_batches_total[15m])
            + increase(tally_agent_spool_dropped_batches_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is discarding stacks that it could not send"
          description: Restore its way to the collector, or give its spool more room.

      - alert: TallyKubernetesUnreachable
        expr: max_over_time(tally_agent_kubernetes_connected[15m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot watch its node's pods"
          description: New pods' samples have no workload or service_name. The agent's /v1/status says why.
