"""The five published systems, each one scikit-learn classifier."""

import importlib
from typing import TYPE_CHECKING, Any

from pulsegate.common.errors import InputError
from pulsegate.models.lab.systems.base import System

if TYPE_CHECKING:
    from pulsegate.models.lab.systems.attgru_hmsi import AttGRUHMSI
    from pulsegate.models.lab.systems.bso_anfis import BSOANFIS
    from pulsegate.models.lab.systems.eho_rbm import EHORBM
    from pulsegate.models.lab.systems.mabc_knn import MABCKNN
    from pulsegate.models.lab.systems.mfo_tcnn import MFOTCNN

__all__ = ["BSOANFIS", "EHORBM", "MABCKNN", "MFOTCNN", "SYSTEM_NAMES", "AttGRUHMSI", "System", "make_system"]

_CLASS_NAMES = {
    "eho-rbm": "EHORBM",
    "mfo-tcnn": "MFOTCNN",
    "bso-anfis": "BSOANFIS",
    "attgru-hmsi": "AttGRUHMSI",
    "mabc-knn": "MABCKNN",
}
SYSTEM_NAMES = tuple(_CLASS_NAMES)


def make_system(name: str, *, as_published: bool = False, seed: int = 0) -> System:
    """The system with this command-line name."""
    if name not in _CLASS_NAMES:
        raise InputError(f"there is no model '{name}'. Choose from: {', '.join(SYSTEM_NAMES)}")
    kind = __getattr__(_CLASS_NAMES[name])
    system: System = kind(random_state=seed, **(kind.as_published if as_published else {}))
    return system


def __getattr__(class_name: str) -> Any:
    """Import a system when it is first used, so that the three without PyTorch do not wait for it."""
    for name, known in _CLASS_NAMES.items():
        if known == class_name:
            return getattr(importlib.import_module(f"{__name__}.{name.replace('-', '_')}"), class_name)
    raise AttributeError(f"module {__name__!r} has no attribute {class_name!r}")
