# For `promtool test rules`: each alert fires for a sick host, and stays quiet for a healthy one.
rule_files:
  - ../../agent/dist/alerts.yml
  - ../../collector/dist/alerts.yml
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'tally_agent_samples_total{instance="sick",outcome="kept"}', values: 0+950x60 }
      - { series: 'tally_agent_samples_total{instance="sick",outcome="lost"}', values: 0+50x60 }
      - { series: 'tally_agent_samples_total{instance="well",outcome="kept"}', values: 0+999x60 }
      - { series: 'tally_agent_samples_total{instance="well",outcome="lost"}', values: 0+1x60 }
      - { series: 'tally_agent_spool_bytes{instance="sick"}', values: 0+5x60 }
      - { series: 'tally_agent_spool_bytes{instance="stuck"}', values: 600+0x60 }
      - { series: 'tally_agent_spool_bytes{instance="well"}', values: 10+0x60 }
      - { series: 'tally_agent_spool_limit_bytes{instance="sick"}', values: 1000+0x60 }
      - { series: 'tally_agent_spool_limit_bytes{instance="stuck"}', values: 1000+0x60 }
      - { series: 'tally_agent_spool_limit_bytes{instance="well"}', values: 1000+0x60 }
      - { series: 'tally_agent_spool_stubbed_batches_total{instance="sick"}', values: 0+1x60 }
      - { series: 'tally_agent_spool_stubbed_batches_total{instance="well"}', values: 3+0x60 }
      - { series: 'tally_agent_spool_dropped_batches_total{instance="sick"}', values: 0+0x60 }
      - { series: 'tally_agent_spool_dropped_batches_total{instance="well"}', values: 0+0x60 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="TallyAgentLosingSamples",instance="sick"}', value: 1 }
          - { labels: '{alertname="TallySpoolFilling",instance="sick"}', value: 1 }
          - { labels: '{alertname="TallySpoolFilling",instance="stuck"}', value: 1 }
          - { labels: '{alertname="TallySpoolOverflowed",instance="sick"}', value: 1 }

  - interval: 1m
    input_series:
      - { series: 'tally_collector_samples_total{event="a",state="kept"}', values: 0+1000x90 }
      - { series: 'tally_collector_samples_total{event="a",state="lost"}', values: 0+0x40 0+50x50 }
      - { series: tally_collector_uploads_pushed_back_total, values: 0+0x20 9+0x19 9+9x50 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="TallyFleetLosingSamples"}', value: 1 }
          - { labels: '{alertname="TallyCollectorPushingBack"}', value: 1 }

  - interval: 1m
    input_series:
      - { series: 'tally_collector_batches_total{instance="sick",outcome="rejected"}', values: 0+0x30 1+0x60 }
      - { series: 'tally_collector_batches_total{instance="well",outcome="rejected"}', values: 4+0x90 }
      - { series: 'tally_collector_batches_total{instance="well",outcome="stored"}', values: 0+60x90 }
      - { series: 'tally_collector_expiry_hold_seconds{instance="sick"}', values: 0+0x30 86400-60x20 0+0x40 }
      - { series: 'tally_collector_expiry_hold_seconds{instance="well"}', values: 0+0x90 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="TallyBatchesRejected",instance="sick"}', value: 1 }
          - { labels: '{alertname="TallyExpiryHeld",instance="sick"}', value: 1 }
      - expr: ALERTS
        eval_time: 80m
        exp_samples: []

  - interval: 1m
    input_series:
      - { series: 'tally_collector_store_damaged{instance="sick"}', values: 0+0x10 2+0x30 }
      - { series: 'tally_collector_store_damaged{instance="mended"}', values: 0+0x10 1 0+0x30 }
      - { series: 'tally_collector_store_repairs_total{instance="mended"}', values: 0+0x11 1+0x30 }
      - { series: 'tally_collector_store_repairs_total{instance="well"}', values: 0+0x40 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="TallyStoreDamaged",instance="sick"}', value: 1 }
          - { labels: '{alertname="TallyStoreRepaired",instance="mended"}', value: 1 }

  - interval: 1m
    input_series:
      - { series: 'tally_collector_silent_hosts{instance="a",host="web-1"}', values: _x10 1+0x30 }
      - { series: 'tally_collector_silent_hosts{instance="b",host="web-1"}', values: _x10 1+0x30 }
      - { series: 'tally_collector_silent_hosts{instance="a",host="rebooted"}', values: _x15 1+0x3 stale }
      - { series: 'tally_collector_silent_hosts{instance="a",host="[other]"}', values: 0+0x20 30+0x20 }
    alert_rule_test:
      - { alertname: TallyHostsSilent, eval_time: 15m }
      - alertname: TallyHostsSilent
        eval_time: 25m
        exp_alerts:
          - &web
            exp_labels: { host: web-1, severity: warning }
            exp_annotations:
              summary: web-1 stopped reporting without a clean stop
              description: &advice /v1/hosts lists all. Retire one that is gone for good with DELETE /v1/hosts/ID.
      - alertname: TallyHostsSilent
        eval_time: 35m
        exp_alerts:
          - *web
          - exp_labels: { host: "[other]", severity: warning }
            exp_annotations:
              summary: 30 more hosts stopped reporting without a clean stop
              description: *advice

  - interval: 1m
    input_series:
      - { series: 'tally_collector_regression_cores{instance="a",service_name="api",function="parse"}', values: _x10 2.5+0x30 }
      - { series: 'tally_collector_regression_cores{instance="b",service_name="api",function="parse"}', values: _x10 2.5+0x30 }
      - { series: 'tally_collector_regression_cores{instance="a",service_name="api",function="small"}', values: 0.1+0x40 }
      - { series: 'tally_collector_regression_scan_failures_total{instance="a"}', values: 0+0x10 1+0x10 2+0x10 3+0x10 }
    alert_rule_test:
      - { alertname: TallyCpuRegression, eval_time: 5m }
      - alertname: TallyCpuRegression
        eval_time: 15m
        exp_alerts:
          - exp_labels: { service_name: api, function: parse, severity: warning }
            exp_annotations:
              summary: parse costs api 2.5 more cores
              description: >-
                Its cost stepped up in the last day, and has stayed up. GET /v1/regressions?from=-24h says
                when, and links to the diff.
      - { alertname: TallyRegressionScanFailing, eval_time: 15m }
      - alertname: TallyRegressionScanFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a cannot scan for regressions
              description: Its log says why. A scan has the limits of --query-timeout and --query-memory.

  - interval: 1m
    input_series:
      - { series: 'tally_profile_weight_total{instance="a",rule="zlib",service_name="web"}', values: 0+90000000000x30 }
      - { series: 'tally_profile_weight_total{instance="b",rule="zlib",service_name="web"}', values: 0+90000000000x30 }
      - { series: 'tally_profile_weight_total{instance="a",rule="zlib",service_name="db"}', values: 0+90000000000x30 }
      - { series: 'tally_collector_metric_overflow_total{rule="zlib"}', values: 0+0x10 1+1x20 }
    alert_rule_test:
      - { alertname: TallyLibraryCostly, eval_time: 5m }
      - alertname: TallyLibraryCostly
        eval_time: 20m
        exp_alerts:
          - exp_labels: { service_name: web, severity: warning }
            exp_annotations:
              summary: web spends 3 cores in zlib
              description: GET /v1/profile?group=file&function=libz.so.1 shows what calls it.
      - { alertname: TallyMetricOverflowing, eval_time: 5m }
      - alertname: TallyMetricOverflowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rule: zlib, severity: warning }
            exp_annotations:
              summary: "[metric zlib] has too many series, so new ones count as [other]"
              description: Give it a narrower match, or labels in by that have fewer values, and restart.
