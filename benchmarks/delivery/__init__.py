"""What the journal and the MQTT link lose, and how fast they are, against a real Mosquitto."""
