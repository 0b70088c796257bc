# Cases for `promtool test rules`. In each, pid 1 has the problem and the others only resemble it.
# tests/growth/ also runs the growth alerts on what the collector makes of each shape of history.
rule_files:
  - ../../user/fleet/alerts.yml
evaluation_interval: 1m

tests:
  - name: heap growth
    interval: 5m
    input_series:
      - series: accountd_growth_bytes_per_second{instance="a",pid="1",comm="leak"}
        values: 20480x36
      - series: accountd_growth_bytes_per_second{instance="a",pid="2",comm="warm-up"}
        values: 200000x8 0x28
      - series: accountd_growth_bytes_per_second{instance="a",pid="5",comm="slow"}
        values: 333x36
      - series: accountd_growth_bytes_per_second{instance="a",pid="6",comm="ended"}
        values: 20480x22 stale
    alert_rule_test:
      - eval_time: 1h
        alertname: AccountdHeapGrowth
      - eval_time: 2h
        alertname: AccountdHeapGrowth
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pid: "1", comm: leak}
            exp_annotations:
              summary: The heap of leak on a keeps growing.
              description: >-
                Its floor is rising by 20kiB/s. 'accountd --pid 1' shows where.
    promql_expr_test:
      - expr: count_over_time(ALERTS{pid=~"[2-5]",alertstate="firing"}[3h])
        eval_time: 3h

  - name: unreserved growth
    interval: 5m
    input_series:
      - series: accountd_unreserved_bytes{instance="a",pid="1",comm="engine"}
        values: 0+5242880x24
      - series: accountd_unreserved_bytes{instance="a",pid="2",comm="level"}
        values: 900000000x24
      - series: accountd_unreserved_bytes{instance="a",pid="3",comm="fills-its-reservation"}
        values: -900000000+5242880x24
      - series: accountd_unreserved_growth_bytes_per_second{instance="a",pid="1",comm="engine"}
        values: 20480x24
      - series: accountd_unreserved_growth_bytes_per_second{instance="a",pid="2",comm="level"}
        values: 0x24
      - series: accountd_unreserved_growth_bytes_per_second{instance="a",pid="3",comm="fills-its-reservation"}
        values: 20480x24
    alert_rule_test:
      - eval_time: 2h
        alertname: AccountdUnreservedGrowth
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pid: "1", comm: engine}
            exp_annotations:
              summary: engine on a allocates more and more outside its pools.
              description: >-
                Balance minus reserved is rising by 20kiB/s,
                so the pools' limits do not bound pid 1.

  - name: retention
    interval: 5m
    input_series:
      - series: accountd_ledger_retained_bytes{instance="a",pid="1",comm="cache"}
        values: 536870912x12
      - series: accountd_ledger_rss_bytes{instance="a",pid="1",comm="cache"}
        values: 1073741824x12
      - series: accountd_ledger_retained_bytes{instance="a",pid="2",comm="huge"}
        values: 536870912x12
      - series: accountd_ledger_rss_bytes{instance="a",pid="2",comm="huge"}
        values: 9000000000x12
      - series: accountd_ledger_retained_bytes{instance="a",pid="3",comm="tiny"}
        values: 9000000x12
      - series: accountd_ledger_rss_bytes{instance="a",pid="3",comm="tiny"}
        values: 10000000x12
    alert_rule_test:
      - eval_time: 20m
        alertname: AccountdRetention
      - eval_time: 40m
        alertname: AccountdRetention
        exp_alerts:
          - exp_labels: {severity: info, instance: a, pid: "1", comm: cache}
            exp_annotations:
              summary: The allocator of cache on a keeps freed memory.
              description: >-
                512MiB of the RSS of pid 1 holds no live block.
                It is no leak: a trim or purge would return up to that much.

  - name: audit mismatch
    interval: 1m
    input_series:
      - series: accountd_audit_status{instance="a",pid="1",comm="db",status="mismatch"}
        values: 1x20
      - series: accountd_audit_status{instance="a",pid="2",comm="web",status="match"}
        values: 1x20
      - series: accountd_audit_status{instance="a",pid="3",comm="web",status="unavailable"}
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: AccountdAuditMismatch
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pid: "1", comm: db, status: mismatch}
            exp_annotations:
              summary: Allocations of db on a bypass the shim.
              description: Its balance is partial. 'accountd --pid 1' names the caller.

  - name: the collector's health
    interval: 1m
    input_series:
      - series: accountd_collector_reading_age_seconds{instance="a"}
        values: 0+60x40
      - series: accountd_collector_reading_age_seconds{instance="b"}
        values: 0.5x40
      - series: accountd_collector_omitted_processes{instance="a"}
        values: 7x40
      - series: accountd_collector_unwatched_processes{instance="a"}
        values: 0x40
      - series: accountd_collector_omitted_processes{instance="b"}
        values: 0x40
      - series: accountd_collector_unwatched_processes{instance="b"}
        values: 0x40
    alert_rule_test:
      - eval_time: 10m
        alertname: AccountdStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: accountd on a serves old readings.
              description: The last were taken 10m 0s ago.
      - eval_time: 35m
        alertname: AccountdProcessesLeftOut
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: accountd on a has no series for 7 processes.
              description: Raise --max-processes, or the collector's limit on descriptors.

  - name: cgroups
    interval: 1m
    input_series:
      - series: accountd_group_time_to_limit_seconds{instance="a",cgroup="/fast"}
        values: 1800-60x20
      - series: accountd_group_time_to_limit_seconds{instance="a",cgroup="/slow"}
        values: 900000x20
      - series: accountd_group_unreclaimable_bytes{instance="a",cgroup="/full"}
        values: 95x20
      - series: accountd_group_limit_bytes{instance="a",cgroup="/full"}
        values: 100x20
      - series: accountd_group_unreclaimable_bytes{instance="a",cgroup="/cached"}
        values: 5x20
      - series: accountd_group_limit_bytes{instance="a",cgroup="/cached"}
        values: 100x20
      - series: accountd_group_oom_kills_total{instance="a",cgroup="/killed"}
        values: 0x10 1x10
      - series: accountd_group_oom_kills_total{instance="a",cgroup="/long-ago"}
        values: 3x20
    alert_rule_test:
      - eval_time: 10m
        alertname: AccountdLimitSoon
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cgroup: /fast}
            exp_annotations:
              summary: /fast on a is growing towards its limit.
              description: >-
                At this rate it reaches its limit in 20m 0s.
                'accountd --cgroup /fast' shows what grows.
      - eval_time: 15m
        alertname: AccountdNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cgroup: /full}
            exp_annotations:
              summary: /full on a is near its memory limit.
              description: 95% of the limit cannot be reclaimed.
      - eval_time: 12m
        alertname: AccountdOomKill
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cgroup: /killed}
            exp_annotations:
              summary: A process in /killed on a was OOM-killed.
              description: accountd's log names it, and its post-mortem if it was chosen.
