# PostgreSQL 14, which has no MERGE, the proxy, and a job that runs one:
#
#   docker compose -f docker/compose.yaml run --rm job
#   docker compose -f docker/compose.yaml down
services:
  postgres:
    image: postgres:14
    environment:
      POSTGRES_PASSWORD: example

  proxy:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: mergeproxy
    environment:
      # This server has no certificate. Leave sslmode out for one that does.
      MERGEPROXY_BACKEND: host=postgres sslmode=disable
    read_only: true
    cap_drop: [ALL]
    # Longer than shutdown_timeout, so that transactions can finish.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, healthcheck, /readyz]
      interval: 2s
      retries: 30
    depends_on: [postgres]

  job:
    image: postgres:14
    command: [psql, --set=ON_ERROR_STOP=1, --file=/job.sql]
    environment:
      PGHOST: proxy
      PGPORT: "6439"
      PGUSER: postgres
      PGPASSWORD: example
    volumes: ["./job.sql:/job.sql:ro"]
    depends_on:
      proxy:
        condition: service_healthy
