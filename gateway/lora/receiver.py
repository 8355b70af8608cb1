"""The bridge's end of the point-to-point link: check a packet, store its report, and only then answer."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from pulsegate.gateway.lora.agenda import HIGH
from pulsegate.gateway.lora.budget import Budget
from pulsegate.gateway.lora.packets import DeviceKey, Header, Kind, PacketError, Reply, read_header
from pulsegate.gateway.lora.radios.base import Reception
from pulsegate.gateway.lora.state import Pot
from pulsegate.gateway.protocol.lora_frame import FrameError, LoraReport, decode_frame, make_report

log = logging.getLogger(__name__)

Store = Callable[[bytes, int, LoraReport], bool]
"""Takes the sender's address, its packet counter and the report. Says whether they are safe on disk."""


class Receiver:
    def __init__(
        self,
        keys: Iterable[DeviceKey],
        highest_counters: dict[bytes, int],
        store: Store,
        budget: Budget,
        reply_airtime_s: float,
        counts: Counter[str],
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._keys = {key.address: key for key in keys}
        self._highest = highest_counters
        self._store = store
        self._budget = budget
        self._reply_airtime_s = reply_airtime_s
        self._counts = counts
        self._now = now

    def take(self, heard: Reception) -> bytes | None:
        """The reply to transmit, with its airtime booked."""
        try:
            return self._take(heard)
        except PacketError as error:
            self._drop(str(error))
        except FrameError:
            self._drop("malformed")
        return None

    def _take(self, heard: Reception) -> bytes | None:
        header = read_header(heard.packet)
        if (key := self._keys.get(header.address)) is None:
            raise PacketError("foreign")
        payload = key.unseal(heard.packet)
        if header.counter <= (highest := self._highest.get(key.address, 0)):
            self._drop("replayed")
            # One pot only: a recording played over and over must not use up the acknowledgements.
            return self._reply(key, heard, header, Reply(Kind.STALE, highest), ["change"])
        frame = decode_frame(payload)
        report = make_report(key.device, frame, self._now(), rssi_dbm=heard.rssi_dbm, snr_db=heard.snr_db)
        self._highest[key.address] = header.counter
        self._counts["received"] += 1
        if not self._store(key.address, header.counter, report):
            return None
        pots: list[Pot] = ["alarm", "repeat", "heartbeat", "change"] if frame.level == HIGH else ["heartbeat"]
        return self._reply(key, heard, header, Reply(Kind.STORED, header.counter), pots)

    def _reply(
        self, key: DeviceKey, heard: Reception, header: Header, reply: Reply, pots: list[Pot]
    ) -> bytes | None:
        if not header.confirmed:
            return None
        if (pot := self._budget.first_with_room(pots, self._reply_airtime_s)) is None:
            self._counts["no_airtime"] += 1
            return None
        self._budget.spend(pot, self._reply_airtime_s)
        return key.sign_reply(heard.packet, reply)

    def _drop(self, why: str) -> None:
        self._counts[why] += 1
        hint = ": is the device listed, under the same name and key?" if why == "foreign" else ""
        log.warning("Dropped a packet as %s (%d so far)%s", why, self._counts[why], hint)
