# Copy .env.example to .env and fill it in. docs/operators.md takes it from there.
name: consortium

x-server: &server
  build: {context: ., target: web}
  environment: &server-environment
    DATABASE_URL: postgres://consortium:${POSTGRES_PASSWORD:?set it in .env}@postgres/consortium
    CELERY_BROKER_URL: &broker redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SECRET_KEY: ${SECRET_KEY:?set it in .env}
    EMAIL_URL: ${EMAIL_URL:?set it in .env}
    ALLOWED_HOSTS: ${ALLOWED_HOSTS:-localhost},127.0.0.1,nginx
    CONSORTIUM_URL: ${CONSORTIUM_URL:-http://localhost:8000}
  env_file: [{path: .env, required: false}]
  volumes: [site:/data, sockets:/run/consortium]
  networks: [front, records]

# Only these see the signing keys, and the backups that hold them. The site, which strangers reach,
# mounts neither.
x-signer: &signer
  <<: *server
  environment:
    <<: *server-environment
    CONSORTIUM_KEYS: /keys
  volumes: [site:/data, keys:/keys, backups:/backups]

# A worker loads strangers' weights: it gets no .env, and no network that reaches the database.
x-worker: &worker
  build: {context: ., target: worker}
  environment: &worker-environment
    CONSORTIUM_URL: http://nginx:8000
    CELERY_BROKER_URL: *broker
    CONSORTIUM_WORKER_TOKEN: ${CPU_WORKER_TOKEN:-}
    HF_TOKEN: ${HF_TOKEN:-}
    # With no value it is passed only if set. The Hub's client would take an empty one for an address.
    HF_ENDPOINT:
  networks: [front]
  depends_on:
    web: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD-SHELL, "find /data/alive -mmin -2 | grep -q ."]
    interval: 30s
    start_period: 60s
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: consortium
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [records]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, consortium]
      interval: 5s
      retries: 12
    restart: unless-stopped

  # It keeps nothing: the database owns every run, and lost messages are sent again.
  redis:
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["${REDIS_BIND:-127.0.0.1}:6379:6379"]
    networks: [front]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
    restart: unless-stopped

  migrate:
    <<: *signer
    command: [sh, -c, "consortium move_keys && consortium migrate"]
    depends_on:
      postgres: {condition: service_healthy}

  # The site is three servers behind nginx, and deploy/nginx.conf says which takes what.
  # Starting `web` starts them all.
  web-writes:
    <<: *server
    command: [consortium, serve, --bind, "unix:/run/consortium/writes.sock", --nice]
    # Grading a burst of reports must not keep heartbeats waiting.
    cpu_shares: 128
    depends_on: &migrated
      migrate: {condition: service_completed_successfully}
    restart: unless-stopped

  web-workers:
    <<: *server
    command: [consortium, serve, --bind, "unix:/run/consortium/workers.sock", --workers, "1"]
    depends_on: *migrated
    restart: unless-stopped

  nginx:
    image: nginx:stable
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - sockets:/run/consortium
    configs: [{source: listen, target: /etc/nginx/consortium.d/listen.conf}]
    ports: ["127.0.0.1:8000:8000"]
    networks: [front]
    depends_on: [web-writes, web-workers]
    restart: unless-stopped

  web:
    <<: *server
    command: [consortium, serve, --bind, "unix:/run/consortium/reads.sock"]
    depends_on: [nginx]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://nginx:8000/readyz')"]
      interval: 15s
      start_period: 30s
    restart: unless-stopped

  tick:
    <<: *signer
    command: [consortium, tick]
    depends_on: *migrated
    healthcheck:
      test: [CMD, consortium, tick, --check]
      interval: 60s
      start_period: 60s
    restart: unless-stopped

  worker:
    <<: *worker
    build: {context: ., target: cpu-worker}
    command: [consortium-worker, start, --device, cpu]
    volumes: [cpu-worker:/data]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [consortium-worker, start]
    environment:
      <<: *worker-environment
      CONSORTIUM_WORKER_TOKEN: ${GPU_WORKER_TOKEN:-}
      CONSORTIUM_NO_GRAPHS:
      CONSORTIUM_NO_SPLIT:
    # The ranks of a split model talk through shared memory, of which Docker gives 64 MB.
    shm_size: 2gb
    volumes: [gpu-worker:/data]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  listen: {content: "listen 8000;"}

networks:
  front: {}
  records: {internal: true}

volumes:
  postgres: {}
  site: {}
  sockets: {}
  keys: {}
  backups: {}
  cpu-worker: {}
  gpu-worker: {}
