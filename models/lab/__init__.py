"""Optimisers, estimators, training and evaluation. Needs the `lab` extra."""
