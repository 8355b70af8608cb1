"""A device's end of the point-to-point link."""

from pulsegate.gateway.lora.config import RadioConfig
from pulsegate.gateway.lora.packets import REPLY_BYTES, DeviceKey, Kind, PacketError
from pulsegate.gateway.lora.radios.base import Outcome, RadioContext, Transceiver
from pulsegate.gateway.lora.state import StateFile

BRIDGE_DELAY_S = 2.0
"""Time for the bridge to write the report to a slow SD card."""


class PointToPoint:
    joined = True

    def __init__(
        self, radio: Transceiver, config: RadioConfig, key: DeviceKey, file: StateFile, context: RadioContext
    ) -> None:
        self._radio = radio
        self._key = key
        self._file = file
        self._context = context
        # Some modules report a packet as sent when it starts.
        self._reply_timeout_s = (
            config.report_airtime_s + BRIDGE_DELAY_S + config.packet_airtime_s(REPLY_BYTES)
        )

    def open(self) -> None:
        self._radio.open()

    def probe(self) -> None:
        self._radio.probe()

    def close(self) -> None:
        self._radio.close()

    def join(self) -> Outcome:
        """The shared key is all the session that there is."""
        return Outcome.DONE

    def send(self, frame: bytes, *, confirmed: bool) -> Outcome:
        with self._file.changing() as state:
            state.packet_counter += 1
        uplink = self._key.seal(frame, state.packet_counter, confirmed=confirmed)
        self._radio.transmit(uplink)
        return self._await_reply(uplink) if confirmed else Outcome.DONE

    def take_downlinks(self) -> list[bytes]:
        """The bridge's reply already means that the report is on its disk."""
        return []

    def _await_reply(self, uplink: bytes) -> Outcome:
        for left_s in self._context.until(self._reply_timeout_s):
            if (heard := self._radio.receive(left_s)) is None:
                continue
            try:
                reply = self._key.read_reply(uplink, heard.packet)
            except PacketError as error:
                self._context.counts[str(error)] += 1
                continue
            if reply.kind == Kind.STORED:
                return Outcome.DONE
            # This device's state was lost or rolled back: go on from where the bridge is.
            with self._file.changing() as state:
                state.packet_counter = max(state.packet_counter, reply.counter)
            return Outcome.TRY_AGAIN
        return Outcome.UNANSWERED
