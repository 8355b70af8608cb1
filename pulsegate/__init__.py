"""A heart monitor that says low, average, high or unknown, and why. Not a medical device.

Examples
--------
>>> import pulsegate
>>> result = pulsegate.analyze("night.edf")
>>> result.summary.af_percent, result.hrv.sdnn_ms
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

# Python that is started in a clone finds this file first, while the subpackages are where pip put them.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from pulsegate.analysis.api import analyze
    from pulsegate.analysis.explore import Result
    from pulsegate.analysis.stream import News, Stream
    from pulsegate.common.errors import InputError, PulsegateError

    __version__: str

__all__ = ["InputError", "News", "PulsegateError", "Result", "Stream", "__version__", "analyze"]

_HOMES = {
    "analyze": "analysis.api",
    "Result": "analysis.explore",
    "News": "analysis.stream",
    "Stream": "analysis.stream",
    "InputError": "common.errors",
    "PulsegateError": "common.errors",
}


def __getattr__(name: str) -> object:
    """Each name is imported when it is first used, so that the daemon pays for none of them."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
