"""Emulated LoRa radios. The serial ones answer on a real pseudo-terminal."""
