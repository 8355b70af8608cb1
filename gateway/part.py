"""How something plugs into the daemon."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pulsegate.gateway.protocol.messages import Body

if TYPE_CHECKING:
    from pulsegate.gateway.daemon import Daemon
    from pulsegate.gateway.monitor import Event
    from pulsegate.gateway.protocol.status import Status
    from pulsegate.sensors.chunks import Chunk


def bodies_of(events: Sequence[Event]) -> list[Body]:
    """The messages among the events, without the beats and episodes."""
    return [event.body for event in events if isinstance(event.body, Body)]


class Part:
    """A link, recorder, indicator or the like. Override what you need.

    Every method runs on the daemon's thread, so none may block. An exception in `start` stops the
    daemon; a later one is logged, and the daemon and the other parts go on.
    """

    def start(self, daemon: Daemon) -> None:
        """Called once, before the first chunk."""

    def on_events(self, events: Sequence[Event]) -> None:
        """What the Monitor said, already journalled. Never empty."""

    def on_chunk(self, chunk: Chunk) -> None:
        """A chunk has been through the Monitor, and its events have been handed out."""

    def report(self, status: Status) -> Status:
        """Add to the status, with `msgspec.structs.replace`. Called about once a second."""
        return status

    def close(self) -> None:
        """Called once, in the reverse order of `start`. Return within half a second."""
