# The hub, its broker and PostgreSQL on one Linux server. See docs/start/pilot.md.
# Only port 8883 is open to the outside: the web page and the hub's broker port listen on loopback.
name: pulsegate

x-hub: &hub
  build:
    context: ../..
    dockerfile: deploy/compose/Dockerfile
  network_mode: host
  cap_drop: [ALL]
  configs:
    - source: hub
      target: /etc/pulsegate-hub/hub.toml
  volumes:
    - hub-state:/var/lib/pulsegate-hub
    - broker-access:/var/lib/pulsegate-hub/broker
    - database-socket:/var/run/postgresql
    - ./certificates/ca.crt:/etc/pulsegate-hub/ca.crt:ro

services:
  database:
    image: postgres:17
    restart: unless-stopped
    # Its only door is the socket that it shares with the hub, so it needs no password.
    network_mode: none
    environment:
      POSTGRES_USER: pulsegate
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - database-socket:/var/run/postgresql
    healthcheck:
      # By TCP, which is off while the image is still setting the database up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pulsegate]
      interval: 5s
      retries: 24

  # Mosquitto does not start without its password and ACL files.
  first-files:
    <<: *hub
    command: [init]
    depends_on:
      database: {condition: service_healthy}

  broker:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    network_mode: host
    command: [sh, /run-broker.sh]
    configs:
      - source: broker
        target: /mosquitto/config/mosquitto.conf
    volumes:
      - broker-data:/mosquitto/data
      - broker-access:/etc/mosquitto/pulsegate:ro
      - ./run-broker.sh:/run-broker.sh:ro
      - ../mosquitto/pulsegate.conf:/etc/mosquitto/conf.d/pulsegate.conf:ro
      - ./certificates/pulsegate.crt:/etc/mosquitto/certs/pulsegate.crt:ro
      - ./certificates/pulsegate.key:/etc/mosquitto/certs/pulsegate.key:ro
    depends_on:
      first-files: {condition: service_completed_successfully}

  hub:
    <<: *hub
    restart: unless-stopped
    depends_on: [broker]

configs:
  broker:
    content: |
      persistence true
      persistence_location /mosquitto/data/
      include_dir /etc/mosquitto/conf.d
  hub:
    content: |
      version = 1
      database = "postgresql://pulsegate@/pulsegate?host=/var/run/postgresql"

      [mqtt]
      url = "mqtt://127.0.0.1:1883"
      username = "_hub"

      [enrol]
      broker_url = "mqtts://${PULSEGATE_HOST:?set it in .env to the name that devices dial}:8883"
      ca_file = "ca.crt"

volumes:
  broker-access:
  broker-data:
  database:
  database-socket:
  hub-state:
