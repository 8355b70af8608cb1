"""Honest evaluation: a leak audit, cross-validation beside plain baselines, and a report."""

from pulsegate.models.lab.evaluation.audit import Audit, audit
from pulsegate.models.lab.evaluation.runner import Evaluation, evaluate

__all__ = ["Audit", "Evaluation", "audit", "evaluate"]
