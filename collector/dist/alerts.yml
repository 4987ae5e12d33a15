# Prometheus rules for the collector's /metrics, which cover the whole fleet.
groups:
  - name: tally-collector
    rules:
      - alert: TallyFleetLosingSamples
        expr: |
          sum by (event) (rate(tally_collector_samples_total{state="lost"}[10m]))
            / sum by (event) (rate(tally_collector_samples_total{state=~"kept|lost|dropped"}[10m]))
            > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The fleet loses {{ $value | humanizePercentage }} of its {{ $labels.event }} samples
          description: /v1/audit names the worst hosts and the remedy.

      # Collectors that share a ClickHouse each count every host, hence max. After the first 100
      # names, the rest make one alert whose host is [other].
      - alert: TallyHostsSilent
        expr: max by (host) (tally_collector_silent_hosts) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if eq $labels.host "[other]" }}{{ $value }} more hosts{{ else }}{{ $labels.host }}{{ end }}
            stopped reporting without a clean stop
          description: /v1/hosts lists all. Retire one that is gone for good with DELETE /v1/hosts/ID.

      - alert: TallyCollectorPushingBack
        expr: rate(tally_collector_uploads_pushed_back_total[5m]) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is putting uploads off, so agents' spools are filling"
          description: It is overloaded, its disk is full, or its store is down. Its log says which.

      # An agent discards a batch that is rejected, so a single one is lost data.
      - alert: TallyBatchesRejected
        expr: increase(tally_collector_batches_total{outcome="rejected"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is rejecting batches, which their agents then discard"
          description: The agents' logs give the reason, such as a wrong clock or --max-sources.

      - alert: TallyStoreDamaged
        expr: tally_collector_store_damaged > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The store of {{ $labels.instance }} is damaged, so some answers lack data
          description: tally-collector --check names the damage. Restore a backup to get the data back.

      - alert: TallyStoreRepaired
        expr: tally_collector_store_repairs_total > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has repaired damage to its store since it started"
          description: Its log says what was damaged. Check its disk and its memory.

      - alert: TallyExpiryHeld
        expr: tally_collector_expiry_hold_seconds > 0
        labels:
          severity: warning
        annotations:
          summary: The clock of {{ $labels.instance }} has jumped, or it was off for a long time
          description: >-
            Old data starts to expire again in {{ $value | humanizeDuration }}. Before then, set the
            clock if it is wrong, or raise --retention to keep the data.

      - alert: TallyCpuRegression
        expr: max by (service_name, function) (tally_collector_regression_cores) > 0.5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.function }} costs {{ $labels.service_name }} {{ $value | humanize }} more cores"
          description: >-
            Its cost stepped up in the last day, and has stayed up. GET /v1/regressions?from=-24h says
            when, and links to the diff.

      - alert: TallyRegressionScanFailing
        expr: increase(tally_collector_regression_scan_failures_total[1h]) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot scan for regressions"
          description: Its log says why. A scan has the limits of --query-timeout and --query-memory.

      # An example, which needs the [metric zlib] section of collector.conf. Each collector counts
      # the batches that it received, hence sum. A billion nanoseconds a second are one core.
      - alert: TallyLibraryCostly
        expr: sum by (service_name) (rate(tally_profile_weight_total{rule="zlib"}[5m])) / 1e9 > 2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service_name }} spends {{ $value | humanize }} cores in zlib"
          description: GET /v1/profile?group=file&function=libz.so.1 shows what calls it.

      - alert: TallyMetricOverflowing
        expr: increase(tally_collector_metric_overflow_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "[metric {{ $labels.rule }}] has too many series, so new ones count as [other]"
          description: Give it a narrower match, or labels in by that have fewer values, and restart.
