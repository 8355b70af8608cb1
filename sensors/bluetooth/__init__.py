"""Sensors on Bluetooth LE. Only `link` and `radio` need bleak."""
