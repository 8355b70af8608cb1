#!/bin/sh
# Runs Mosquitto, and has it reload whenever the hub enrols or revokes a device.
set -eu

access() { cat /etc/mosquitto/pulsegate/passwords /etc/mosquitto/pulsegate/acl | sha256sum; }

loaded=$(access)
while sleep 2; do
    now=$(access)
    [ "$now" = "$loaded" ] || kill -HUP $$
    loaded=$now
done &

exec mosquitto -c /mosquitto/config/mosquitto.conf
