"""The truth on the device: every message is committed here before it is sent."""

from pulsegate.gateway.journal.files import find_journals
from pulsegate.gateway.journal.journal import Draft, Journal, JournalConfig
from pulsegate.gateway.journal.store import Entry

__all__ = ["Draft", "Entry", "Journal", "JournalConfig", "find_journals"]
