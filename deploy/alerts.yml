# Example Prometheus rules for a scrape job named `tidings`. docs/operating.md lists the metrics.
# Tidings evaluates the conditions, so that these alerts agree with /ops/ and `tidings doctor`. A rule sets only
# the severity, and how long a problem must last.
# Every node reports the whole installation, so the rules take `max` over instances and never `sum`.
groups:
  - name: tidings
    rules:
      - alert: TidingsUnreachable
        expr: absent(up{job="tidings"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Tidings node responds to its scrape.

      - alert: TidingsCannotReachPostgres
        expr: max by (instance) (tidings_problem{check="CannotReachPostgres"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach or write to Postgres, so its APIs return 503."

      - alert: TidingsCannotReachRedis
        expr: max by (instance) (tidings_problem{check="CannotReachRedis"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach or write to Redis. Without Redis, events wait in Postgres."

      - alert: TidingsPartMissing
        expr: max by (subject) (tidings_problem{check="PartMissing"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.subject }} process is running.

      - alert: TidingsBacklogOld
        expr: max(tidings_problem{check="BacklogOld"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The oldest event has waited over a minute. Run `tidings doctor`.

      - alert: TidingsCannotPush
        expr: max(tidings_problem{check="CannotPush"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A web process receives no NOTIFY from Postgres. Behind a pooler, set TIDINGS_LISTEN_URL.

      - alert: TidingsServerErrors
        expr: max(tidings_problem{check="ServerErrors"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests return a 5xx status.

      - alert: TidingsConnectionLimit
        expr: max(tidings_problem{check="ConnectionLimit"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Postgres is near its connection limit. Run `tidings doctor`.

      - alert: TidingsRedisShared
        expr: max(tidings_problem{check="RedisShared"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Several installations share one Redis database.

      - alert: TidingsDispatchSlow
        expr: max(tidings_problem{check="DispatchSlow"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events take more than 5 s to reach the inbox. Add dispatch workers.

      - alert: TidingsEventsRetrying
        expr: max(tidings_problem{check="EventsRetrying"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are retried after an error. See /ops/events?state=pending.

      - alert: TidingsEventsFailed
        expr: max(tidings_problem{check="EventsFailed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Events have exhausted their retries. Fix the cause and replay them at /ops/events.

      - alert: TidingsEventsRejected
        expr: max(tidings_problem{check="EventsRejected"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A host publishes events that the catalog rejects. See /ops/events?state=rejected.

      - alert: TidingsOutboxBehind
        expr: max by (subject) (tidings_problem{check="OutboxBehind"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The outbox in {{ $labels.subject }} cannot be read, or is over a minute late.

      - alert: TidingsChannelBehind
        expr: max by (subject) (tidings_problem{check="ChannelBehind"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.subject }} are over a minute late.

      - alert: TidingsChannelSuspended
        expr: max by (subject) (tidings_problem{check="ChannelSuspended"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The channel {{ $labels.subject }} is disabled or paused. Resume it at /ops/channels.

      - alert: TidingsChannelFailing
        expr: max by (subject) (tidings_problem{check="ChannelFailing"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.subject }} fail and are retried. See /ops/channels.

      - alert: TidingsChannelFailed
        expr: max by (subject) (tidings_problem{check="ChannelFailed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.subject }} failed permanently. Retry them at /ops/channels.

      - alert: TidingsScheduleFailing
        expr: max by (subject) (tidings_problem{check="ScheduleFailing"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.subject }} keeps failing. See the worker's log.

      - alert: TidingsScheduleLate
        expr: max by (subject) (tidings_problem{check="ScheduleLate"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.subject }} is overdue.
