"""The real daemon, journal and links, with a script in place of the Monitor.

As a program it takes a config file and a ledger, and obeys one call of `Script` on each line of its input.
"""

import json
import queue
import secrets
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pulsegate.gateway.config import load_config
from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.journal import Journal
from pulsegate.gateway.lora.link import LoraLink
from pulsegate.gateway.lora.planner import Mqtt
from pulsegate.gateway.mqtt.link import MqttLink
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.chunks import Tick
from tests.support.drafts import alarm, risk, vitals

STEP_S = 0.05
RISK_EVERY_S = 1.0


class Said(NamedTuple):
    time_s: float
    body: object


class Script:
    """Its commands are for any thread. The level is high while an alarm is open, and else low."""

    def __init__(self, open_alarms, clock_error_s):
        self.clock_error_s = clock_error_s
        self._open = {each.kind: each for each in open_alarms}
        self._flood = deque()
        self._changes = queue.SimpleQueue()
        self._messages_per_s = self._due = self._stepped_s = self._risk_at_s = 0

    def raise_alarm(self, kind="asystole"):
        self._changes.put([replace(alarm(secrets.token_hex(6)), kind=kind, reason=kind)])

    def clear_alarms(self):
        self._changes.put(None)

    def flood(self, count, kind="tachycardia"):
        for _ in range(count):
            raised = replace(alarm(secrets.token_hex(6)), kind=kind)
            self._flood.extend([raised, replace(raised, state="cleared")])

    def set_clock(self, error_s):
        self.clock_error_s = error_s

    def set_rate(self, messages_per_s):
        self._messages_per_s = messages_per_s

    def push(self, tick):
        bodies = [self._flood.popleft() for _ in range(len(self._flood))]
        while not self._changes.empty():
            if raised := self._changes.get():
                self._open |= {each.kind: each for each in raised}
                bodies += [*raised, self._risk()]
            elif self._open:
                cleared, self._open = self._open.values(), {}
                bodies += [*(replace(each, state="cleared") for each in cleared), self._risk()]
        self._due += min(tick.time_s - self._stepped_s, 1) * self._messages_per_s
        pairs, self._due, self._stepped_s = int(self._due // 2), self._due % 2, tick.time_s
        if tick.time_s >= self._risk_at_s:
            pairs, self._risk_at_s = max(pairs, 1), tick.time_s + RISK_EVERY_S
        return [Said(tick.time_s, body) for body in [*bodies, *[vitals(), self._risk()] * pairs]]

    def finish(self):
        return []

    def _risk(self):
        return replace(risk(2 if self._open else 0), reasons=list(self._open))


@contextmanager
def scripted(config, *, clock_error_s=0, is_synced=True, lag_s=0, parts=lambda journal: []):
    """Yields the script, which also has the `journal` and the `mqtt` link."""
    began_s = time.monotonic()

    def ticks():
        while True:
            yield Tick(time.monotonic() - began_s)
            time.sleep(STEP_S)

    with Journal(config.state_dir, config.device, "live", config.journal) as journal:
        script = Script(journal.open_alarms, clock_error_s)
        script.journal, script.mqtt = journal, MqttLink(config.mqtt, journal)
        other_link = Mqtt(script.mqtt.is_up, script.mqtt.has_delivered_alarms)
        radios = [LoraLink(config.lora, config.state_dir, None, other_link)] if config.lora else []
        timeline = LiveTimeline(
            now=lambda: datetime.now(UTC) + timedelta(seconds=script.clock_error_s),
            is_synced=lambda: is_synced,
            sampled_s=lambda: time.monotonic() - began_s + lag_s,
        )
        script.daemon = Daemon(script, journal, timeline, [*parts(journal), script.mqtt, *radios])
        thread = threading.Thread(target=script.daemon.run, args=[ticks()])
        thread.start()
        try:
            yield script
        finally:
            script.daemon.stop()
            thread.join()


class Ledger(Part):
    """A line for each commit: the stream, its last seq, whether it is on the card, and the kinds raised."""

    def __init__(self, file, journal):
        self._file, self._journal = file, journal

    def on_events(self, events):
        raised = [body.kind for _, body in events if isinstance(body, Alarm) and body.state == "raised"]
        print(
            json.dumps([*self._journal.position, self._journal.is_durable, raised]),
            file=self._file,
            flush=True,
        )


if __name__ == "__main__":
    with (
        Path(sys.argv[2]).open("a") as ledger,
        scripted(load_config(Path(sys.argv[1])), parts=lambda journal: [Ledger(ledger, journal)]) as running,
    ):
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            getattr(running, name)(*arguments)
