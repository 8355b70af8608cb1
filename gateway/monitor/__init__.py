"""The Monitor: chunks in, messages out."""

from pulsegate.gateway.monitor.events import Beat, Episode, Event, Summary
from pulsegate.gateway.monitor.memory import Memory, Past
from pulsegate.gateway.monitor.monitor import Monitor
from pulsegate.gateway.monitor.setup import Models, MonitorSettings, load_models

__all__ = [
    "Beat",
    "Episode",
    "Event",
    "Memory",
    "Models",
    "Monitor",
    "MonitorSettings",
    "Past",
    "Summary",
    "load_models",
]
