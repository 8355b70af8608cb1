FROM python:3.13-slim

RUN --mount=target=/source,rw cd /source/requirements \
    && pip install --no-cache-dir --no-deps --require-hashes -r build.txt -r core.txt -r hub.txt \
    && pip install --no-cache-dir --no-deps --no-build-isolation /source

# The id of the user in Mosquitto's image, so that the broker can read the access files that the hub writes.
RUN useradd --uid 1883 --no-create-home pulsegate-hub \
    && install -d -m 700 -o pulsegate-hub /var/lib/pulsegate-hub /var/lib/pulsegate-hub/broker
USER pulsegate-hub
ENV STATE_DIRECTORY=/var/lib/pulsegate-hub PULSEGATE_HUB_CONFIG=/etc/pulsegate-hub/hub.toml
WORKDIR /var/lib/pulsegate-hub
ENTRYPOINT ["pulsegate", "hub"]
