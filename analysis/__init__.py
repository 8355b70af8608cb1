"""The Monitor over files, arrays and streams, and what sums up its findings.

`run` gives an `Analysis`, `timeline` and `hrv` sum it up, and the other modules show or write it.
"""

from pulsegate.analysis.result import Analysis, Failure

__all__ = ["Analysis", "Failure"]
