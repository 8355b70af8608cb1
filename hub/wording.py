"""Reasons and times in words, for the page and for notifications."""

from datetime import UTC, datetime

from pulsegate.gateway.protocol import reasons

_HUB_MEANINGS = {
    "silent": "The device has gone silent",
    "lasting_unknown": "The level has stayed unknown",
    "late": "No fresh data",
    "between_reports": "Waiting for the next LoRa report",
    "offline": "The device is offline",
    "never_heard": "Not heard from yet",
    "revoked": "The device is revoked",
    "other": "Another reason",
}


def describe(reason: str) -> str:
    return _HUB_MEANINGS.get(reason) or reasons.describe(reason)


def duration(seconds: float) -> str:
    for unit_s, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def utc(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)
