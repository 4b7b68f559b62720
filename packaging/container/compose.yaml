# A sidecar for OpenClaw's own Compose file, for Compose 2.24 or later. Beside that file and its .env:
#   docker compose -f docker-compose.yml -f PATH/TO/compose.yaml up -d

services:
  # Before the gateway starts, this puts the image's plugin into the state's extensions folder.
  # If the gateway's config has plugins.allow, add "sessionwarden" to it.
  sessionwarden-plugin:
    image: &image sessionwarden:0.3.0
    pull_policy: never
    command: [plugin, write]
    # The gateway's user.
    user: &user "1000:1000"
    network_mode: none
    volumes: &volumes
      # At the gateway's path, and on a local disk.
      - type: bind
        source: ${OPENCLAW_CONFIG_DIR:-${HOME}/.openclaw}
        target: /home/node/.openclaw
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  openclaw-gateway:
    depends_on:
      sessionwarden-plugin:
        condition: service_completed_successfully
        # If the step fails, the gateway starts without the plugin.
        required: false
    labels:
      # A new tag changes the label, so Compose replaces the gateway, which then loads the new plugin.
      sessionwarden.image: *image

  sessionwarden:
    image: *image
    pull_policy: never
    # Until the gateway is up, messages wait for it and no store is created.
    command: [--offline, wait, --log-format, json]
    user: *user
    # The gateway takes the worker's login without pairing only on loopback.
    network_mode: service:openclaw-gateway
    depends_on:
      openclaw-gateway:
        condition: service_started
        # A restarted gateway has a new network namespace.
        restart: true
    # The gateway gets all of this file, so its config may use any variable in it.
    env_file:
      - path: .env
        required: false
    environment:
      # The file may have the host's values for these.
      HOME: /home/node
      OPENCLAW_HOME: /home/node
      OPENCLAW_STATE_DIR: /home/node/.openclaw
      OPENCLAW_CONFIG_PATH: ""
      OPENCLAW_GATEWAY_PORT: ""
      # The gateway's zone, so that both agree on the hour of the daily reset.
      TZ: ${OPENCLAW_TZ:-UTC}
      OPENCLAW_GATEWAY_TOKEN: ${OPENCLAW_GATEWAY_TOKEN:-}
    volumes: *volumes
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 1m
    restart: unless-stopped
