# Put poolscale.yaml, and the files that it names, in ./config, and the variables that it reads in ./.env. Then:
#   docker compose up -d
#   docker compose exec poolscale poolscale rule apply web.yaml
services:
  poolscale:
    build: .
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    stop_grace_period: 30s
    env_file:
      - path: .env
        required: false
    environment:
      POOLSCALE_MONGODB_URL: mongodb://mongodb/poolscale
    volumes:
      - ./config:/etc/poolscale:ro
    networks: [default, database]
    depends_on:
      mongodb:
        condition: service_healthy

  # It has no password, so it publishes no port and is on a network of its own.
  mongodb:
    image: mongo:8.0
    restart: unless-stopped
    environment:
      # With the image's own value, MongoDB 8.0 fails on Linux 6.19 to 7.0.13.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    volumes:
      - mongodb:/data/db
    networks: [database]
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, 'db.adminCommand({ ping: 1 })']
      interval: 10s
      start_period: 30s

networks:
  database:
    internal: true

volumes:
  mongodb:
