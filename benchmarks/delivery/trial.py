"""A small pilot in which each kind of fault can be brought about."""

import itertools
import random
import re
import signal
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.delivery.parties import JOURNAL_MEGABYTES, Gateway, Hub, Subscriber
from pulsegate.gateway.protocol.connection import Connection
from tests.support.hub import Phone
from tests.support.lora import DEV_EUI, write_key
from tests.support.mosquitto import Mosquitto
from tests.support.network_server import network_server
from tests.support.postgres import Postgres
from tests.support.relay import Relay
from tests.support.small_disk import SmallDisk

HOMES = 3
PATIENCE_S = 600
OPEN_ACL = "topic readwrite #\n"
_PAGED = re.compile(r"HIGH (\S+): (.+?)(?: \((\d+) times\))?$", re.MULTILINE)


class Trial:
    """The broker is a stock one: it keeps nothing across a kill, and queues 1,000 messages a subscriber."""

    def __init__(
        self, stack: ExitStack, folder: Path, messages: int, seed: int, *, uses_postgres: bool
    ) -> None:
        self.folder, self.chance = folder, random.Random(seed)
        self.delays_s: dict[str, list[float]] = defaultdict(list)
        """From raising an alarm to its page, during the faults that leave its way open."""
        self.old_release_alarms: list[str] = []
        self.waits_in_vain = self.erased_but_back = 0
        self._numbers = itertools.count(1)
        self.acl = folder / "acl"
        self.acl.write_text(OPEN_ACL)
        self.broker = broker = stack.enter_context(
            Mosquitto(folder, f"allow_anonymous true\nacl_file {self.acl}")
        )
        self.phone = stack.enter_context(Phone())
        self.postgres = stack.enter_context(Postgres()) if uses_postgres else None
        self.modem = stack.enter_context(network_server(broker.config))
        self.old_release = stack.enter_context(Connection(broker.config, "release-0.1.0"))

        def gateway(name: str, more_config: str = "", *, is_old_broker: bool = False) -> Gateway:
            card = stack.enter_context(SmallDisk(folder / name, JOURNAL_MEGABYTES + 30))
            link = stack.enter_context(Relay(broker.port, refuses_version_5=is_old_broker))
            return Gateway(name, folder, card, link, more_config)

        self.homes = [gateway(f"home-{number}", is_old_broker=number == 0) for number in range(HOMES)]
        self.faulty = gateway("faulty")
        self.radio = gateway(
            "radio",
            f'[lora]\nradio = "rak3172"\nregion = "EU868"\nport = "{self.modem.port}"\nspreading_factor = 7\n'
            f'fair_use = false\nkey_file = "{write_key(folder)}"\ndev_eui = "{DEV_EUI}"\n',
        )
        self.gateways = [*self.homes, self.faulty, self.radio]
        disk = stack.enter_context(
            SmallDisk(folder / "hub", 100 + (0 if uses_postgres else messages // 2000))
        )
        database = self.postgres.new_database() if self.postgres else None
        self.hub = Hub(folder, disk, broker.url, self.phone.url, database)
        self.hub.command("enrol", "radio", "--dev-eui", DEV_EUI, "--out", folder / "enrolled")
        self.subscriber = Subscriber(folder, stack.enter_context(Relay(broker.port)))
        for party in (self.hub, self.subscriber, *self.gateways):
            party.start()
            stack.callback(party.kill)
        self.is_over = threading.Event()
        threading.Thread(target=self._raise_alarms_all_along, args=[random.Random(seed)], daemon=True).start()
        stack.callback(self.is_over.set)

    def raise_alarm(self, gateway: Gateway) -> str:
        """Each has a kind of its own, by which its page is known."""
        gateway.tell("clear_alarms")
        gateway.tell("raise_alarm", kind := f"k{next(self._numbers)}")
        return kind

    def raise_alarm_and_wait(self, gateway: Gateway, during: str | None = None) -> None:
        """The fault lasts until the page has come."""
        began_s, seen = time.monotonic(), len(self.phone.received)
        word = re.compile(rf"\b{self.raise_alarm(gateway).upper()}\b")
        self.wait(lambda: word.search(str(self.phone.received[seen:])))
        if during:
            self.delays_s[during].append(time.monotonic() - began_s)

    def raise_alarm_and_linger(self, gateway: Gateway) -> None:
        self.raise_alarm(gateway)
        time.sleep(self.chance.uniform(0.2, 1.5))

    def count_pages(self) -> Counter[tuple[str, str]]:
        """By device, and by what the page calls the alarm."""
        pages: Counter[tuple[str, str]] = Counter()
        for message in self.phone.received[:]:
            for device, text, times in _PAGED.findall(f"{message['title']}\n{message['message']}"):
                pages[device, text] += int(times or 1)
        return pages

    def wait(self, condition: Callable[[], object], every_s: float = 0.05) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline_s:
                self.waits_in_vain += 1
                traceback.print_stack(limit=4)
                return
            time.sleep(every_s)

    def wait_for_health(self) -> None:
        self.wait(lambda: self.hub.health() == 200, 0.2)

    def deliver_all_of(self, *gateways: Gateway) -> None:
        """Nothing can bring back what only a destroyed card has held, so that is not counted."""
        for gateway in gateways:
            gateway.tell("set_rate", 0)
        time.sleep(0.3)
        for gateway in gateways:
            gateway.read_ledger()
            gateway.is_counted = False
        ends = {stream: last_seq for gateway in gateways for stream, last_seq in gateway.ends.items()}
        self.wait(lambda: not self.subscriber.count(ends)[0] and self.hub.has_all_of(ends), 0.3)

    def set_acl(self, rules: str) -> None:
        self.acl.write_text(rules)
        self.broker.process.send_signal(signal.SIGHUP)

    def _raise_alarms_all_along(self, chance: random.Random) -> None:
        while not self.is_over.wait(chance.uniform(0.3, 0.7)):
            gateway = chance.choice(self.homes)
            if gateway.is_left_alone.acquire(blocking=False):
                gateway.tell("clear_alarms")
                if chance.random() < 0.5:
                    self.raise_alarm(gateway)
                gateway.is_left_alone.release()
