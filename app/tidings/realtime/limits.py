"""Size limits and timeouts of one socket. docs/realtime.md lists them."""

MAX_FRAME_BYTES = 16 * 1024  # twice the maximum length of a token
MAX_HEADERS = 32
MAX_IDENTIFIER_LENGTH = 256  # of the `id` and `receipt` headers, which are stored and echoed
MAX_SUBSCRIPTIONS = 16
MAX_BYTES_PER_SECOND = 128 * 1024
MAX_MESSAGES_PER_SECOND = 1000

# A subscription that lags by more versions gets `resync`, because reloading the list is cheaper.
MAX_RESUME_LAG = 1000
MAX_LIVE_LAG = 10_000

MAX_BODY_BYTES = 128 * 1024  # a longer change is replaced by `resync`
MAX_BURST_BYTES = 512 * 1024  # of one write
FULL_QUEUE_BYTES = 256 * 1024  # from this size on, pushes pause and the changes stay in Postgres
MAX_QUEUE_BYTES = 1024 * 1024
KERNEL_BUFFER_BYTES = 128 * 1024  # by default, the send buffer of a stalled socket grows to megabytes

TIMER_INTERVAL_SECONDS = 1.0
CONNECT_TIMEOUT_SECONDS = 10
WRITE_TIMEOUT_SECONDS = 20
FULL_QUEUE_TIMEOUT_SECONDS = 2
CLOSE_TIMEOUT_SECONDS = 5
RESYNC_DELAY_SECONDS = 1.0

MIN_HEARTBEAT_MS = 2000
REQUESTED_HEARTBEAT_MS = 10_000
PING_INTERVAL_SECONDS = 25  # proxies commonly close an idle connection after 60 s
READ_TIMEOUT_SECONDS = 150  # a browser runs the timers of a hidden tab only once per minute
