# A Ray head, its workers, and jobs that share the folder DATA as /data. See docs/cluster.md.
name: infomlp

x-node: &node
  image: infomlp:${TARGET:-cpu}
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: ${TARGET:-cpu}
  init: true
  # Ray keeps the graph in shared memory, and Docker's default is 64 MB.
  shm_size: ${SHM_SIZE:-4gb}
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a long random string}
  volumes:
    - ${DATA:?set DATA to a folder that user 1000 can write}:/data

services:
  head:
    <<: *node
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0 --disable-usage-stats
    ports:
      - 127.0.0.1:8265:8265
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8265))"]
      interval: 3s
      retries: 40

  worker:
    <<: *node
    command: ray start --block --address=head:6379
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: ${WORKERS:-2}

  train:
    <<: *node
    profiles: [job]
    command: infomlp train /data/store --out /data/model
