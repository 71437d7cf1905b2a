# Surefoot on one host. Copy .env.example to .env first. The manual is docs/guides/deploy.md.
name: surefoot

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # Unlike the default, it rotates.

x-checks: &checks
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default
  SUREFOOT_DATABASE_URL: postgresql://surefoot:${SUREFOOT_DB_PASSWORD}@postgres:5432/surefoot
  SUREFOOT_ENCRYPTION_KEYS: ${SUREFOOT_ENCRYPTION_KEYS:-}
  SUREFOOT_HOME: /var/lib/surefoot
  SUREFOOT_UI_URL: ${SUREFOOT_UI_URL:-http://127.0.0.1:${UI_PORT:-8233}}

services:
  postgres:
    <<: *service
    image: &postgres pgvector/pgvector:0.8.2-pg16-bookworm
    # Temporal opens up to 120 connections, and a Surefoot process up to 15 for each of results, memory and limits.
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to the output of `openssl rand -hex 32`}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      <<: *checks
      # Over TCP: at its first start the image runs a passing server, on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, postgres]

  databases:
    image: *postgres
    entrypoint: [/bin/sh]
    command: [/deploy/databases.sh]
    environment:
      PGHOST: postgres
      PGPORT: "5432"
      PGUSER: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env to the output of `openssl rand -hex 32`}
      SUREFOOT_DB_PASSWORD: ${SUREFOOT_DB_PASSWORD:?set it in .env to the output of `openssl rand -hex 32`}
    volumes: ["./deploy/databases.sh:/deploy/databases.sh:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  schema:
    <<: *temporal-tools
    command: [/deploy/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD}
    volumes: ["./deploy/schema.sh:/deploy/schema.sh:ro"]
    depends_on:
      databases: {condition: service_completed_successfully}

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic-config.yml
      # Fixed for ever at the first start. A shard writes one change at a time, so the image's 4 would cap throughput.
      NUM_HISTORY_SHARDS: "512"
    volumes: ["./deploy/dynamic-config.yml:/deploy/dynamic-config.yml:ro"]
    ports: ["127.0.0.1:${TEMPORAL_PORT:-7233}:7233"]
    stop_grace_period: 1m
    healthcheck:
      <<: *checks
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    <<: *temporal-tools
    command: [/deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      RETENTION_DAYS: ${RETENTION_DAYS:-3650}
    volumes: ["./deploy/namespace.sh:/deploy/namespace.sh:ro"]
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    <<: *service
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CORS_ORIGINS: ${SUREFOOT_UI_URL:-http://127.0.0.1:${UI_PORT:-8233}}
      # The browser calls it. With no keys there is nothing to decode, and the UI should not need a sign-in.
      TEMPORAL_CODEC_ENDPOINT: ${SUREFOOT_ENCRYPTION_KEYS:+${SUREFOOT_INBOX_URL:-http://127.0.0.1:${API_PORT:-8000}}/codec}
      TEMPORAL_CODEC_INCLUDE_CREDENTIALS: "true"
    ports: ["127.0.0.1:${UI_PORT:-8233}:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
    depends_on:
      namespace: {condition: service_completed_successfully}

  worker:
    <<: *service
    build: .
    init: true
    command: surefoot worker ${AGENTS:-refund} --metrics-host 0.0.0.0 --metrics-port 9464
    env_file: [.env]
    environment:
      <<: *settings
      SUREFOOT_INBOX_URL: ${SUREFOOT_INBOX_URL:-http://127.0.0.1:${API_PORT:-8000}}
      # Tools run here, so these secrets of .env are withheld.
      POSTGRES_PASSWORD: ""
      TEMPORAL_DB_PASSWORD: ""
      SUREFOOT_API_TOKEN: ""
    volumes: ["home:/var/lib/surefoot"]
    deploy:
      replicas: ${WORKERS:-2}
    # A worker exits as soon as its writes have finished. Killing it sooner leaves their outcome unknown.
    stop_grace_period: ${STOP_GRACE:-10m}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 9464), 4).close()"]
    depends_on: &prepared
      namespace: {condition: service_completed_successfully}
      # Named, so that they are stopped after the workers and not under them.
      postgres: {condition: service_healthy}
      temporal: {condition: service_healthy}

  api:
    <<: *service
    build: .
    init: true
    command: surefoot serve --host 0.0.0.0 --port 8000
    environment:
      <<: *settings
      SUREFOOT_API_TOKEN: ${SUREFOOT_API_TOKEN:?set it in .env to the output of `openssl rand -hex 32`}
    volumes: ["home:/var/lib/surefoot"]
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    stop_grace_period: 15s
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health', timeout=4)"]
    depends_on: *prepared

volumes:
  postgres:
  home:
