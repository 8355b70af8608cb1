"""Training of the shipped ECG models."""
