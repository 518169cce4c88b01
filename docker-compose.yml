# Needs SECTORCAST_API_KEYS, POSTGRES_PASSWORD and REDIS_PASSWORD: see docs/guide/operations.md.
name: sectorcast

x-service: &service
  command: [serve, --host, 0.0.0.0, --workers, "${SECTORCAST_WORKERS:-2}"]
  environment:
    SECTORCAST_API_KEYS: ${SECTORCAST_API_KEYS:?set it to write:KEY,read:KEY}
    SECTORCAST_DATABASE_URL: postgresql://sectorcast@postgres/sectorcast
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose one}
    SECTORCAST_REDIS_URL: redis://:${REDIS_PASSWORD:?choose one of letters and digits}@redis
    SECTORCAST_RETENTION_DAYS: ${SECTORCAST_RETENTION_DAYS:-}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  volumes: ["data:/var/lib/sectorcast"]
  restart: unless-stopped
  init: true
  # Requests under way get 30 s to finish.
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Its health check is the image's.
  api:
    <<: *service
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:${SECTORCAST_PORT:-8000}:8000"]

  api-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., target: cuda}
    ports: ["127.0.0.1:${SECTORCAST_GPU_PORT:-8001}:8000"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  postgres:
    # A volume opens only with the major version that created it: see docs/guide/operations.md.
    image: ${POSTGRES_IMAGE:-postgres:18-trixie}
    environment:
      POSTGRES_USER: sectorcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
      # The default differs between major versions, and a new one would start with an empty database.
      PGDATA: /pgdata
    volumes: ["postgres:/pgdata"]
    healthcheck:
      # Over TCP: the server that first sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sectorcast]
      interval: 5s
      retries: 12
    restart: unless-stopped

  # Only a cache: nothing in it is worth a volume.
  redis:
    image: redis:8
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?choose one of letters and digits}", --save, "", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose one of letters and digits}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  data:
  postgres:
