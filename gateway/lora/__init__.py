"""Status and alarms by LoRa, for when MQTT is down or there is no broadband at all."""
