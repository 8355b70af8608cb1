"""Population optimisers with one interface: `Optimiser.minimise`."""

from pulsegate.models.lab.optimisers.base import Objective, Optimiser, RandomSearch, SearchResult
from pulsegate.models.lab.optimisers.bees import BeeColony
from pulsegate.models.lab.optimisers.beetles import BeetleSwarm
from pulsegate.models.lab.optimisers.crows import CrowSearch
from pulsegate.models.lab.optimisers.elephants import ElephantHerding
from pulsegate.models.lab.optimisers.genetic import Genetic
from pulsegate.models.lab.optimisers.moths import MothFlame
from pulsegate.models.lab.optimisers.sharks import WhiteShark

__all__ = [
    "BeeColony",
    "BeetleSwarm",
    "CrowSearch",
    "ElephantHerding",
    "Genetic",
    "MothFlame",
    "Objective",
    "Optimiser",
    "RandomSearch",
    "SearchResult",
    "WhiteShark",
]
