# Alert rules for poolscale. They assume that its scrape job is called "poolscale".
groups:
  - name: poolscale
    rules:
      - alert: PoolscaleDown
        expr: absent(up{job="poolscale"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No poolscale daemon can be scraped
          description: No pool is being scaled. Look at the daemon's log, and at http.token in the scrape job.

      - alert: PoolscalePassesFailing
        expr: time() - poolscale_last_good_pass_timestamp_seconds > 2 * poolscale_pass_interval_seconds + 120 and time() - process_start_time_seconds > 2 * poolscale_pass_interval_seconds + 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'poolscale on {{ $labels.instance }} finishes no pass'
          description: Most often its database is away.

      - alert: PoolscalePoolError
        expr: max by (job, pool) (poolscale_pool_error) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'Pool {{ $labels.pool }} has an error'
          description: Its rule is bad, or its cluster or cloud can't be read. "poolscale status" says which.

      - alert: PoolscalePoolStale
        expr: max by (job, pool) (poolscale_pool_state{state="stale"}) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'Pool {{ $labels.pool }} is stale'
          description: Its cluster or one of its nodes does not answer. "poolscale status" says which.

      - alert: PoolscalePoolStuck
        expr: max by (job, pool, reason) (poolscale_pool_stuck) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.pool }} is stuck: {{ $labels.reason }}'
          description: It needs what poolscale may not or can't give it. "poolscale plan" has the figures.

      - alert: PoolscaleUnitsWaiting
        expr: max by (job, pool) (poolscale_pool_pending_units) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Units of pool {{ $labels.pool }} have been waiting for 30 minutes'
          description: The pool's page on the dashboard says what blocks them.

      - alert: PoolscaleActionsFailing
        expr: sum by (job, pool, action) (increase(poolscale_actions_total{outcome="failed"}[1h])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.action }} keeps failing in pool {{ $labels.pool }}'
          description: '"poolscale event list --failed" has the errors.'

      - alert: PoolscaleCloudErrors
        expr: sum by (job, iaas) (rate(poolscale_iaas_requests_total{outcome=~"retry|fatal"}[15m])) / sum by (job, iaas) (rate(poolscale_iaas_requests_total[15m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Over a quarter of the requests to {{ $labels.iaas }} fail'
          description: '"poolscale check" tries its credentials.'

      - alert: PoolscaleOrphanMachines
        expr: max by (job, pool) (poolscale_pool_orphan_machines) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.pool }} pays for machines that are no nodes'
          description: '"poolscale status" names them, and "poolscale machine remove" destroys one.'

      - alert: PoolscaleHeldMachines
        expr: max by (job, pool) (poolscale_pool_held_machines) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.pool }} holds machines that only an operator can settle'
          description: '"poolscale status" says why, what they cost and what to run.'

      - alert: PoolscalePoolPaused
        expr: max by (job, pool) (poolscale_pool_paused) == 1
        for: 12h
        labels: { severity: info }
        annotations:
          summary: 'Pool {{ $labels.pool }} has been paused for 12 hours'
          description: '"poolscale resume" ends the pause.'

      - alert: PoolscaleWebhookFailing
        expr: sum by (job, webhook) (increase(poolscale_webhook_attempts_total{outcome!="delivered"}[30m])) > 0 unless sum by (job, webhook) (increase(poolscale_webhook_attempts_total{outcome="delivered"}[30m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Webhook {{ $labels.webhook }} takes no notices'
          description: The daemon's log has its answers.
