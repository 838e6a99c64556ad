# A Ray head, its workers, and jobs that share the folder DATA as /data. See docs/deployment.md.
name: infomlp

x-container: &container
  image: infomlp:${TARGET:-cpu}
  pull_policy: never
  init: true
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a long random string}
    INFOMLP_DATA: /data/datasets
  volumes:
    - ${DATA:?set DATA to a folder that user 1000 can write}:/data

x-health: &health
  test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://localhost:52365/api/healthz')"]
  interval: 5s
  timeout: 10s
  start_period: 2m

# Ray keeps the graph in shared memory, of which Docker gives 64 MB. Only what is used of it counts against mem_limit,
# so each node may have as much as that limit.
services:
  head:
    <<: *container
    # The only service that builds: two builds of one tag collide.
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: ${TARGET:-cpu}
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0 --disable-usage-stats
    mem_limit: ${HEAD_MEMORY:-4gb}
    shm_size: ${HEAD_MEMORY:-4gb}
    ports:
      - 127.0.0.1:8265:8265
    healthcheck: *health

  worker:
    <<: *container
    extends:
      file: compose.targets.yaml
      service: ${TARGET:-cpu}
    command: ray start --block --address=head:6379 ${OBJECT_STORE_BYTES:+--object-store-memory=$OBJECT_STORE_BYTES}
    cpus: ${WORKER_CPUS:-2}
    mem_limit: ${WORKER_MEMORY:-8gb}
    shm_size: ${WORKER_MEMORY:-8gb}
    healthcheck: *health
    depends_on:
      head:
        condition: service_healthy

  train:
    <<: *container
    extends:
      file: compose.targets.yaml
      service: ${TARGET:-cpu}
    profiles: [job]
    command: infomlp train /data/store --out /data/model
    deploy:
      replicas: 1
