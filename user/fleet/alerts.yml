# Prometheus alert rules for `accountd serve`. List this file under rule_files.
#
# The collector decides what is growth, as it does for verdicts and the gate. The alerts only add how
# fast it must be, 8 MiB in half an hour, and for how long: nine tenths of the last hour.
groups:
  - name: accountd-processes
    interval: 1m
    rules:
      # A figure's floor is its least value in 15 minutes.
      - record: process:accountd_heap_bytes:min15m
        expr: |
          (min_over_time(accountd_balance_bytes[15m]) and accountd_balance_bytes)
          or (min_over_time(accountd_allocator_bytes[15m]) and accountd_allocator_bytes)

      - record: process:accountd_unreserved_bytes:min15m
        expr: min_over_time(accountd_unreserved_bytes[15m]) and accountd_unreserved_bytes

      - alert: AccountdHeapGrowth
        expr: |
          accountd_growth_bytes_per_second > 0 and accountd_growth_bytes_per_second offset 1h
          and quantile_over_time(0.1, accountd_growth_bytes_per_second[1h]) > 8 * 2^20 / 1800
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The heap of {{ $labels.comm }} on {{ $labels.instance }} keeps growing.
          description: >-
            Its floor is rising by {{ $value | humanize1024 }}B/s.
            'accountd --pid {{ $labels.pid }}' shows where.

      - alert: AccountdUnreservedGrowth
        expr: |
          accountd_unreserved_growth_bytes_per_second > 0
          and accountd_unreserved_growth_bytes_per_second offset 1h
          and quantile_over_time(0.1, accountd_unreserved_growth_bytes_per_second[1h])
            > 8 * 2^20 / 1800
          and process:accountd_unreserved_bytes:min15m > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.comm }} on {{ $labels.instance }} allocates more and more outside its pools.
          description: >-
            Balance minus reserved is rising by {{ $value | humanize1024 }}B/s,
            so the pools' limits do not bound pid {{ $labels.pid }}.

      - alert: AccountdRetention
        expr: |
          accountd_ledger_retained_bytes > 256 * 2^20
          and accountd_ledger_retained_bytes > 0.3 * accountd_ledger_rss_bytes
        for: 30m
        labels:
          severity: info
        annotations:
          summary: The allocator of {{ $labels.comm }} on {{ $labels.instance }} keeps freed memory.
          description: >-
            {{ $value | humanize1024 }}B of the RSS of pid {{ $labels.pid }} holds no live block.
            It is no leak: a trim or purge would return up to that much.

      - alert: AccountdAuditMismatch
        expr: accountd_audit_status{status="mismatch"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Allocations of {{ $labels.comm }} on {{ $labels.instance }} bypass the shim.
          description: >-
            Its balance is partial. 'accountd --pid {{ $labels.pid }}' names the caller.

  - name: accountd-cgroups
    rules:
      - alert: AccountdLimitSoon
        expr: accountd_group_time_to_limit_seconds < 2 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cgroup }} on {{ $labels.instance }} is growing towards its limit."
          description: >-
            At this rate it reaches its limit in {{ $value | humanizeDuration }}.
            'accountd --cgroup {{ $labels.cgroup }}' shows what grows.

      # Page cache is left out, as a healthy cgroup is often full of it.
      - alert: AccountdNearLimit
        expr: accountd_group_unreclaimable_bytes / accountd_group_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cgroup }} on {{ $labels.instance }} is near its memory limit."
          description: "{{ $value | humanizePercentage }} of the limit cannot be reclaimed."

      - alert: AccountdOomKill
        expr: increase(accountd_group_oom_kills_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A process in {{ $labels.cgroup }} on {{ $labels.instance }} was OOM-killed.
          description: accountd's log names it, and its post-mortem if it was chosen.

  - name: accountd-collector
    rules:
      - alert: AccountdStalled
        expr: accountd_collector_reading_age_seconds > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: accountd on {{ $labels.instance }} serves old readings.
          description: The last were taken {{ $value | humanizeDuration }} ago.

      - alert: AccountdProcessesLeftOut
        expr: accountd_collector_omitted_processes + accountd_collector_unwatched_processes > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: accountd on {{ $labels.instance }} has no series for {{ $value }} processes.
          description: Raise --max-processes, or the collector's limit on descriptors.
