"""Redraws the five papers' tables."""

from pulsegate.models.lab.papers.claims import experiments_in
from pulsegate.models.lab.papers.markdown import to_markdown
from pulsegate.models.lab.papers.measurement import measure

__all__ = ["experiments_in", "measure", "to_markdown"]
