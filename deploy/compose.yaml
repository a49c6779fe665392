# Put draftgate.toml and gated_tools.py beside this file: `draftgate init` writes both.
# Then: POSTGRES_PASSWORD=... docker compose up --detach
services:
  draftgate:
    build:
      context: ..
      dockerfile: deploy/Containerfile
    environment:
      DRAFTGATE_DATABASE_URL: postgresql://draftgate@database/draftgate
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - ./draftgate.toml:/srv/draftgate/draftgate.toml:ro
      - ./gated_tools.py:/srv/draftgate/gated_tools.py:ro
      - key:/srv/draftgate/.draftgate
    ports:
      - 127.0.0.1:8750:8750 # for a TLS proxy on this host
    init: true
    # A write that is killed while it runs becomes `unknown`.
    stop_grace_period: 5m
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: draftgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, draftgate]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  key:
  database:
