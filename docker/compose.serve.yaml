# A server for the model and the store in the folder DATA. See docs/deployment.md.
name: infomlp-serve

services:
  serve:
    image: infomlp:serve
    pull_policy: never
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: serve
    init: true
    restart: unless-stopped
    stop_grace_period: 25s
    environment:
      INFOMLP_TOKEN: ${INFOMLP_TOKEN:?set INFOMLP_TOKEN to a long random string}
    # The folder, and not its files: a mounted file would stay the old one when it is replaced.
    volumes:
      - ${DATA:?set DATA to the folder that has model and store}:/data:ro
    ports:
      - ${ADDRESS:-127.0.0.1:8000}:8000
