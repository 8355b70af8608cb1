"""The five published systems, each one scikit-learn classifier."""

from pulsegate.models.lab.systems.base import System
from pulsegate.models.lab.systems.eho_rbm import EHORBM

__all__ = ["EHORBM", "System"]
