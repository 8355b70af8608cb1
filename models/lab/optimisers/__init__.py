"""Population optimisers with one interface: `Optimiser.minimise`."""

from pulsegate.models.lab.optimisers.base import Objective, Optimiser, RandomSearch, Result
from pulsegate.models.lab.optimisers.elephants import ElephantHerding
from pulsegate.models.lab.optimisers.moths import MothFlame

__all__ = ["ElephantHerding", "MothFlame", "Objective", "Optimiser", "RandomSearch", "Result"]
