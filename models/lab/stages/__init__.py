"""Transformers and resamplers: the stages in front of each classifier."""
