"""A device's LoRa side on a clock that the test moves, with real drivers and emulated radios."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.drivers import make_uplink
from pulsegate.gateway.lora.planner import Mqtt
from pulsegate.gateway.lora.radios.base import RadioContext
from pulsegate.gateway.lora.reporter import Reporter
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.lora_frame import decode_frame, encode_receipt
from pulsegate.gateway.protocol.messages import LABELS, Alarm, Risk
from pulsegate.simulators.radios.lorawan import Network
from pulsegate.simulators.radios.rak3172 import EmulatedRak3172
from pulsegate.simulators.radios.wio_e5 import EmulatedWioE5

KEY = bytes.fromhex("2B7E151628AED2A6ABF7158809CF4F3C")
DEV_EUI = "70B3D57ED0000001"
MODEMS = {"rak3172": EmulatedRak3172, "wio-e5": EmulatedWioE5}


def write_key(folder, key=KEY):
    path = folder / "lora.key"
    path.write_text(key.hex() + "\n")
    return path


def board_with(chip):
    return SimpleNamespace(spi=lambda *_: chip)


def alarm(kind="asystole", level=2, state="raised"):
    return Alarm(id=kind, kind=kind, state=state, level=level, reason=kind, onset_offset_s=0)


def most_in_any(window_s, airtime):
    """Of (time, seconds) pairs."""
    return max(
        sum(s for at_s, s in airtime if start_s <= at_s <= start_s + window_s) for start_s, _ in airtime
    )


class Clock:
    def __init__(self):
        self.now_s = 1000.0

    def __call__(self):
        return self.now_s


class HurriedClock:
    """Real time, so that a busy machine never looks like a dead modem, until the test expects silence."""

    def __init__(self):
        self.hurries = False
        self._ahead_s = 0

    def __call__(self):
        self._ahead_s += 5 * self.hurries
        return time.monotonic() + self._ahead_s


class Device:
    def __init__(self, folder, config, clock, *, board=None, driver_clock=None, name="pi1"):
        self.folder, self.config, self.clock, self.board, self.name = folder, config, clock, board, name
        self.context = RadioContext(driver_clock or HurriedClock())
        self.counts = self.context.counts
        self.mqtt_is_up = self.broker_has_alarms = False
        self.level, self.reasons = 0, []
        self.has_time_service = False
        self.boot()

    def unix_s(self):
        return 1.8e9 + self.clock.now_s if self.has_time_service else None

    def boot(self):
        """The monotonic clock starts again from zero."""
        booted_s = self.clock.now_s
        file = StateFile(self.folder / "lora.json", lambda: self.clock.now_s - booted_s, self.unix_s)
        self.uplink = make_uplink(self.config, self.name, file, self.board, self.context)
        mqtt = Mqtt(lambda: self.mqtt_is_up, lambda: self.broker_has_alarms)
        self.reporter = Reporter(self.config, self.uplink, file, "live", mqtt, self.counts)

    def cut_power(self):
        self.uplink.close()
        self.boot()

    def become(self, level, *reasons, also=()):
        self.level, self.reasons = level, list(reasons)
        self.reporter.agenda.observe([*also, Risk(level=level, label=LABELS[level], reasons=self.reasons)])

    def raise_alarm(self, kind="asystole", level=2):
        self.become(level, kind, also=[alarm(kind, level)])

    def run(self, seconds, step_s=1, monitor_runs=True):
        for _ in range(round(seconds / step_s)):
            if monitor_runs:
                self.become(self.level, *self.reasons)
            while self.reporter.step():
                pass
            self.clock.now_s += step_s


@contextmanager
def lorawan_device(folder, radio="rak3172", region="EU868", **settings):
    clock = Clock()
    network = Network(bytes.fromhex(DEV_EUI), KEY, region, clock=clock)

    def answer_as_a_quick_hub(uplink):
        """A real one usually misses the receive window, so that its receipt waits for the next uplink."""
        if (
            (frame := decode_frame(uplink.payload) if any(uplink.payload) else None)
            and frame.alarm
            and frame.level == 2
        ):
            network.downlinks[:] = [(uplink.port, encode_receipt(frame))]

    network.on_uplink = answer_as_a_quick_hub
    with MODEMS[radio](network) as modem:
        config = LoraConfig(
            radio=radio,
            region=region,
            port=modem.port,
            key_file=write_key(folder),
            dev_eui=DEV_EUI,
            **settings,
        )
        device = Device(folder, config, clock)
        device.modem, device.network = modem, network
        device.heard = lambda: [decode_frame(uplink.payload) for uplink in network.uplinks]
        device.heard_alarms = lambda: [frame for frame in device.heard() if frame.alarm]
        try:
            yield device
        finally:
            device.uplink.close()
