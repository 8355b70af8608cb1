"""Days of signal at full speed through a gateway, Mosquitto and the hub, with faults."""
