# All of Tidings on one machine. Put the secrets in .env first: see docs/deployment.md.
name: tidings

x-part: &part
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 15s
  environment:
    TIDINGS_DATABASE_URL: postgresql://tidings:${POSTGRES_PASSWORD:?set it in .env}@postgres/tidings
    TIDINGS_REDIS_URL: redis://redis:6379/0
    TIDINGS_API_KEY: ${TIDINGS_API_KEY:?set it in .env}
    TIDINGS_OPS_PASSWORD: ${TIDINGS_OPS_PASSWORD:?set it in .env}
    TIDINGS_JWT_SECRET: ${TIDINGS_JWT_SECRET:?set it in .env}
  env_file: .env  # any other setting
  depends_on:
    release: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    # The last two keep events' arguments out of the server's log.
    command: postgres -c max_connections=200 -c log_min_error_statement=panic -c log_error_verbosity=terse
    shm_size: 256mb
    environment:
      POSTGRES_USER: tidings
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the server that initializes the volume listens on its Unix socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tidings]
      interval: 2s
      retries: 60

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]

  release:
    <<: *part
    command: tidings migrate
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *part
    command: tidings web --host 0.0.0.0
    ports:
      - 127.0.0.1:8000:8000
    ulimits:
      nofile: 65536
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  worker: { <<: *part, command: tidings worker }

volumes:
  postgres:
