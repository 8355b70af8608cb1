"""The hub watches itself: its operators are paged when it fails, and it blames no device for that."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pulsegate.hub.paging.pager import Pager
from pulsegate.hub.paging.texts import Text

TELL_AFTER_S = 5.0
"""A broker or a database that is restarted is back sooner."""
OVER_AFTER_S = 60.0
"""A trouble that comes and goes is one trouble."""
LONGEST_GRACE_S = 60.0
GRACE_PER_DEAF_S = 12
FROZEN_AFTER_S = 3.0
BYTES_PER_PERSON_DAY = 6e6
"""17,280 messages, at what PostgreSQL takes for one."""
WARN_DAYS_AHEAD = 14
WARN_UNDER_BYTES = 500e6


@dataclass
class _Spell:
    since_s: float
    seen_s: float
    pages: int = 0


class Troubles:
    """Pages each lasting trouble once, and once more if it goes on."""

    def __init__(self, pager: Pager, escalate_after_s: float) -> None:
        self._pager, self._escalate_after_s = pager, escalate_after_s
        self._spells: dict[str, _Spell] = {}

    def note(self, troubles: dict[str, str], now_s: float) -> None:
        """Each is a title, which stays the same, and a sentence."""
        for title, spell in list(self._spells.items()):
            if title not in troubles and now_s - spell.seen_s > (OVER_AFTER_S if spell.pages else 0):
                del self._spells[title]
        for title, sentence in troubles.items():
            spell = self._spells.setdefault(title, _Spell(now_s, now_s))
            spell.seen_s = now_s
            if (
                spell.pages < 2
                and now_s - spell.since_s >= TELL_AFTER_S + spell.pages * self._escalate_after_s
            ):
                mark = "STILL FAILING " if spell.pages else ""
                self._pager.tell(Text(f"{mark}Hub: {title}", sentence), is_escalation=spell.pages > 0)
                spell.pages += 1


class Hearing:
    """Whether the hub has been listening for long enough to call a device silent."""

    def __init__(self, silent_after_s: float, now_s: float) -> None:
        self._longest_grace_s = min(silent_after_s, LONGEST_GRACE_S)
        self._heard_s = now_s - LONGEST_GRACE_S  # Nothing says for how long the hub was off.
        self._grace_until_s = now_s
        self._was_deaf = True
        self.can_judge = False

    def note(self, is_listening: bool, now_s: float) -> None:
        """Call it several times a second. A long gap is a frozen process, or a clock set forward."""
        deaf_s = now_s - self._heard_s
        if is_listening:
            if self._was_deaf or deaf_s > FROZEN_AFTER_S:  # The devices need time to reconnect and report.
                grace_s = min(GRACE_PER_DEAF_S * deaf_s, self._longest_grace_s)
                self._grace_until_s = max(self._grace_until_s, now_s + grace_s)
            self._heard_s = now_s
        self._was_deaf = not is_listening
        self.can_judge = is_listening and now_s >= self._grace_until_s


def disk_warning(folder: Path, people: int) -> str | None:
    free_bytes, daily_bytes = shutil.disk_usage(folder).free, max(people, 1) * BYTES_PER_PERSON_DAY
    if free_bytes >= max(WARN_UNDER_BYTES, WARN_DAYS_AHEAD * daily_bytes):
        return None
    room = f"{free_bytes / 1e6:,.0f} MB free, enough for about {free_bytes / daily_bytes:.0f} days"
    return f"The hub's disk has {room}. Make room, or set retention_days"
