# Prometheus alert rules for `accountd serve`. List this file under rule_files.
#
# Growth is judged on a figure's floor, its least value in 15 minutes, so that a sawtooth, a burst
# or a single step does not count: the floor must have risen in each of two half hours in a row.
groups:
  - name: accountd-processes
    interval: 1m
    rules:
      - record: process:accountd_heap_bytes:min15m
        expr: |
          (min_over_time(accountd_balance_bytes[15m]) and accountd_balance_bytes)
          or (min_over_time(accountd_allocator_bytes[15m]) and accountd_allocator_bytes)

      - record: process:accountd_unreserved_bytes:min15m
        expr: min_over_time(accountd_unreserved_bytes[15m]) and accountd_unreserved_bytes

      - alert: AccountdHeapGrowth
        expr: |
          process:accountd_heap_bytes:min15m - process:accountd_heap_bytes:min15m offset 30m
            > 8 * 2^20
          and process:accountd_heap_bytes:min15m offset 30m
            - process:accountd_heap_bytes:min15m offset 1h > 8 * 2^20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The heap of {{ $labels.comm }} on {{ $labels.instance }} keeps growing.
          description: >-
            Its floor rose by {{ $value | humanize1024 }}B in the last 30 minutes.
            'accountd --pid {{ $labels.pid }}' shows where.

      - alert: AccountdUnreservedGrowth
        expr: |
          process:accountd_unreserved_bytes:min15m
            - process:accountd_unreserved_bytes:min15m offset 30m > 8 * 2^20
          and process:accountd_unreserved_bytes:min15m offset 30m
            - process:accountd_unreserved_bytes:min15m offset 1h > 8 * 2^20
          and process:accountd_unreserved_bytes:min15m > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.comm }} on {{ $labels.instance }} allocates more and more outside its pools.
          description: >-
            Balance minus reserved rose by {{ $value | humanize1024 }}B in the last 30 minutes,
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
