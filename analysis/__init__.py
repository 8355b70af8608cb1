"""The Monitor over files: `analyze_file` gives an `Analysis`, which the other modules show or write."""

from pulsegate.analysis.result import Analysis, Failure
from pulsegate.analysis.run import analyze_file, analyze_recording

__all__ = ["Analysis", "Failure", "analyze_file", "analyze_recording"]
