"""Chunk types, buses, chip drivers, the sampler and recording readers."""
