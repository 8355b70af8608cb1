"""Streaming signal processing that training and the Monitor share."""
