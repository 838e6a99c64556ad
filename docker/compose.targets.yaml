# What compose.yaml adds to a worker for each TARGET.
services:
  cpu:
    deploy:
      replicas: ${WORKERS:-2}

  cuda:
    deploy:
      replicas: 1 # each worker would offer Ray the same GPUs
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
