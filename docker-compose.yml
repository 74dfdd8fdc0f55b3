# NATS, Postgres and the four services. docs/deploying.md lists the variables.
name: rankscope

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      PYTHON_IMAGE: ${RANKSCOPE_PYTHON_IMAGE:-python:3.13.15-slim-trixie}
  environment:
    RANKSCOPE_NATS_URL: nats://nats:4222
    RANKSCOPE_DATABASE_URL: postgresql://rankscope:${RANKSCOPE_POSTGRES_PASSWORD:-rankscope}@postgres/rankscope
    RANKSCOPE_TOKEN: ${RANKSCOPE_TOKEN:-}
    RANKSCOPE_READ_TOKEN: ${RANKSCOPE_READ_TOKEN:-}
    RANKSCOPE_RETENTION_DAYS: ${RANKSCOPE_RETENTION_DAYS:-}
  depends_on:
    nats: { condition: service_healthy }
    postgres: { condition: service_healthy }
  healthcheck:
    <<: *health
    # The image has no curl. An empty ProxyHandler ignores a proxy that Docker may have set.
    test:
      - CMD
      - python
      - -c
      - import urllib.request as u; u.build_opener(u.ProxyHandler({})).open("http://127.0.0.1:8000/readyz")
  restart: unless-stopped
  stop_grace_period: 30s # a service takes up to 25 for the work in hand
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  api:
    <<: *service
    # --no-auth is safe only while the port is published on loopback. A token that is set is still required.
    command: [serve, api, --host, 0.0.0.0, --port, "8000", --no-auth, --allow-host, "${RANKSCOPE_API_NAME:-api}"]
    ports: ["127.0.0.1:${RANKSCOPE_API_PORT:-8000}:8000"]

  # A worker's port serves only its health and metrics, and is not published, so that workers can be scaled.
  ingest:
    <<: *service
    command: [serve, ingest, --port, "8000"]
  diagnose:
    <<: *service
    command: [serve, diagnose, --port, "8000"]
  advisor:
    <<: *service
    command: [serve, advisor, --port, "8000"]

  nats:
    image: ${RANKSCOPE_NATS_IMAGE:-nats:2.14.5-alpine3.22}
    # Every write reaches the disk before it is acknowledged. NATS 2.9 refuses that setting, and starts without it.
    entrypoint:
      - sh
      - -c
      - |
        echo 'jetstream { store_dir: "/data", sync_interval: always }' > /tmp/nats.conf
        nats-server -t -c /tmp/nats.conf || echo 'jetstream { store_dir: "/data" }' > /tmp/nats.conf
        exec nats-server -c /tmp/nats.conf --http_port 8222
    ports: ["127.0.0.1:${RANKSCOPE_NATS_PORT:-4222}:4222"]
    volumes: ["nats-data:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    restart: unless-stopped

  postgres:
    image: ${RANKSCOPE_POSTGRES_IMAGE:-postgres:17.11-trixie}
    environment:
      POSTGRES_USER: rankscope
      POSTGRES_PASSWORD: ${RANKSCOPE_POSTGRES_PASSWORD:-rankscope}
    volumes: ["postgres-data:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # Over TCP, because the first start runs a temporary server that answers on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rankscope]
    restart: unless-stopped

volumes:
  nats-data:
  postgres-data:
