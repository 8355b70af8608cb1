"""Drivers for LoRaWAN modems and point-to-point transceivers."""
