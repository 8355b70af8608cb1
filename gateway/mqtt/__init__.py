"""The gateway's side of MQTT."""
