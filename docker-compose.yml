# Set POSTGRES_PASSWORD and FOREST_API_KEYS, here or in .env; see docs/deployment.md.
name: forest

x-image: &image
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *image
  # Further FOREST_* settings go in either file. One named under `environment` would override them,
  # even with no value.
  env_file:
    - path: .env
      required: false
    - path: forest.env
      required: false
  depends_on:
    postgres:
      condition: service_healthy
  stop_grace_period: 30s

x-database: &database
  FOREST_DATABASE_URL: postgresql://forest@postgres/forest
  # Apart from the URL, so that it may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}

x-dask: &dask
  <<: *image
  profiles: [dask]
  networks: [dask]
  healthcheck:
    disable: true

services:
  postgres:
    image: docker.io/library/postgres:17.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: forest
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, forest]
      interval: 2s
      retries: 30

  api:
    <<: *service
    command: [forest-service, serve, --host, 0.0.0.0, --no-worker]
    environment:
      <<: *database
      FOREST_API_KEYS: ${FOREST_API_KEYS:?choose a key for the API}
    ports:
      - 127.0.0.1:${PORT:-8000}:8000
    networks: [default, database]

  worker:
    <<: *service
    command: [forest-service, worker]
    environment: *database
    networks: [database, dask]
    # The image's check asks the API, which a worker does not run.
    healthcheck:
      disable: true

  # Whoever reaches Dask can run code on it, so only workers share its network.
  dask-scheduler:
    <<: *dask
    command: [dask, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  dask-worker:
    <<: *dask
    command:
      [dask, worker, "tcp://dask-scheduler:8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    depends_on: [dask-scheduler]

networks:
  default:
  database:
    internal: true
  dask:
    internal: true

volumes:
  database:
