"""Emulators that answer the real drivers' bytes and edges, and misbehave where the chip would."""
