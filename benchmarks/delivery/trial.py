"""A small pilot in which each kind of fault can be brought about. A high alarm is raised during every one."""

import itertools
import random
import re
import shutil
import signal
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.delivery.parties import JOURNAL_MEGABYTES, Gateway, Hub, Subscriber
from pulsegate.gateway.protocol.connection import Connection
from tests.support.hub import Phone
from tests.support.lora import DEV_EUI, write_key
from tests.support.mosquitto import Mosquitto, wait_until
from tests.support.network_server import network_server
from tests.support.postgres import Postgres
from tests.support.relay import Relay, State
from tests.support.small_disk import SmallDisk
from tests.support.speaker import Speaker

HOMES = 3
FLOOD_ALARMS = 1000
PATIENCE_S = 180
FAILING = "Hub: cannot store messages"
OPEN_ACL = "topic readwrite #\n"
_PAGED = re.compile(r"HIGH (\S+): (.+?)(?: \((\d+) times\))?$", re.MULTILINE)

Fault = Callable[["Trial", Gateway], None]
FAULTS: dict[str, Fault] = {}


def fault(function: Fault) -> Fault:
    FAULTS[function.__name__.replace("_", " ")] = function
    return function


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


@contextmanager
def _in_state(link: Relay, state: State) -> Iterator[None]:
    link.state = state
    yield
    link.state = "open"


@contextmanager
def _frozen(party: Gateway | Hub | Subscriber) -> Iterator[None]:
    party.process.send_signal(signal.SIGSTOP)
    yield
    party.process.send_signal(signal.SIGCONT)


@contextmanager
def _killed(party: Gateway | Hub | Mosquitto) -> Iterator[None]:
    party.kill()
    yield
    party.start()


@fault
def gateway_killed(trial: Trial, gateway: Gateway) -> None:
    trial.raise_alarm(gateway)
    time.sleep(trial.chance.uniform(0, 0.1))
    with _killed(gateway):
        pass


@fault
def gateway_frozen(trial: Trial, gateway: Gateway) -> None:
    with _frozen(gateway):
        trial.raise_alarm_and_linger(gateway)


@fault
def link_cut(trial: Trial, gateway: Gateway) -> None:
    with _in_state(gateway.link, "cut"):
        trial.raise_alarm_and_linger(gateway)


@fault
def link_swallows_data(trial: Trial, gateway: Gateway) -> None:
    with _in_state(gateway.link, "swallowing"):
        trial.raise_alarm_and_linger(gateway)


@fault
def device_clock_set(trial: Trial, gateway: Gateway) -> None:
    gateway.clock_error_s = trial.chance.choice([-3600, 14 * 86_400]) if not gateway.clock_error_s else 0
    gateway.tell("set_clock", gateway.clock_error_s)
    trial.raise_alarm_and_linger(gateway)


@fault
def card_put_back(trial: Trial, gateway: Gateway) -> None:
    state, copy = gateway.card.outside / "state", trial.folder / "copy"
    gateway.tell("clear_alarms")
    time.sleep(0.5)
    with _frozen(gateway):
        shutil.copytree(state, copy)
    trial.raise_alarm_and_linger(gateway)
    trial.deliver_all_of(gateway)
    with _killed(gateway):
        shutil.rmtree(state)
        shutil.move(copy, state)
    trial.raise_alarm(gateway)


@fault
def bit_flipped_in_the_journals_log(trial: Trial, gateway: Gateway) -> None:
    trial.deliver_all_of(gateway)
    with _killed(gateway):
        log = max(gateway.card.outside.rglob("0*.sqlite-wal"))
        if content := bytearray(log.read_bytes()):
            content[trial.chance.randrange(len(content))] ^= 1
            log.write_bytes(content)
    trial.raise_alarm(gateway)


@fault
def restart_on_a_full_card(trial: Trial, gateway: Gateway) -> None:
    trial.deliver_all_of(gateway)
    with _killed(gateway):
        gateway.card.fill()
    with _in_state(gateway.link, "cut"):
        kind = trial.raise_alarm(gateway)
        wait_until(lambda: gateway.read_ledger() and kind in gateway.raised[-5:])
        with _killed(gateway):
            gateway.card.free()


@fault
def new_card_during_an_alarm(trial: Trial, gateway: Gateway) -> None:
    trial.raise_alarm_and_linger(gateway)
    trial.deliver_all_of(gateway)
    with _killed(gateway):
        shutil.rmtree(gateway.card.outside / "state")


@fault
def identity_used_again_by_the_first_release(trial: Trial, _gateway: Gateway) -> None:
    """Its card is put back before every alarm, so each has the same stream, seq and id."""
    wait_until(trial.old_release.connected.is_set)
    trial.old_release_alarms.append(kind := f"old{len(trial.old_release_alarms)}")
    kit = Speaker("old-kit", time.time)
    for topic, payload in (kit.alarm(kind=kind), kit.alarm("cleared", kind=kind)):
        trial.old_release.publish(topic, payload)
    trial.wait(lambda: trial.count_pages()["old-kit", kind.capitalize()])


@fault
def acl_denies_under_the_fall_back(trial: Trial, _gateway: Gateway) -> None:
    trial.set_acl(f"{OPEN_ACL}topic deny pulsegate/v1/home-0/#\n")
    trial.raise_alarm_and_linger(trial.homes[0])
    trial.set_acl(OPEN_ACL)


@fault
def flood(trial: Trial, gateway: Gateway) -> None:
    trial.faulty.tell("flood", FLOOD_ALARMS)
    time.sleep(0.5)
    trial.raise_alarm_and_wait(gateway, "a flood")


@fault
def broker_killed(trial: Trial, gateway: Gateway) -> None:
    with _killed(trial.broker):
        trial.raise_alarm_and_linger(gateway)


@fault
def subscriber_away(trial: Trial, gateway: Gateway) -> None:
    with _in_state(trial.subscriber.link, "cut"):
        trial.raise_alarm_and_linger(gateway)


@fault
def subscriber_frozen(trial: Trial, gateway: Gateway) -> None:
    with _frozen(trial.subscriber):
        trial.raise_alarm_and_linger(gateway)


@fault
def hub_killed(trial: Trial, gateway: Gateway) -> None:
    trial.raise_alarm(gateway)
    time.sleep(trial.chance.uniform(0, 0.3))
    with _killed(trial.hub):
        trial.raise_alarm(gateway)


@fault
def hub_frozen(trial: Trial, gateway: Gateway) -> None:
    with _frozen(trial.hub):
        trial.raise_alarm_and_linger(gateway)


@fault
def hub_clock_set(trial: Trial, gateway: Gateway) -> None:
    trial.hub.set_clock(0 if trial.hub.clock_error_s else -3600)
    trial.raise_alarm_and_linger(gateway)


@fault
def hub_disk_full(trial: Trial, gateway: Gateway) -> None:
    trial.hub.disk.fill()
    time.sleep(1)
    trial.raise_alarm_and_wait(gateway, "a failing database")
    trial.hub.disk.free()


@fault
def database_away(trial: Trial, gateway: Gateway) -> None:
    """PostgreSQL is stopped. SQLite is locked by another process."""
    with ExitStack() as away:
        if trial.postgres:
            trial.postgres.stop()
            away.callback(trial.postgres.start)
        else:
            away.enter_context(trial.hub.holding("BEGIN IMMEDIATE"))
        time.sleep(trial.chance.uniform(0.2, 1.5))
        trial.raise_alarm_and_wait(gateway, "a failing database")


@fault
def hub_away_from_lorawan(trial: Trial, _gateway: Gateway) -> None:
    def count_pages() -> int:
        return sum(count for (device, _), count in trial.count_pages().items() if device == "radio")

    paged = count_pages()
    with _in_state(trial.radio.link, "cut"):
        with _killed(trial.hub):
            uplinks = len(trial.modem.network.uplinks)
            trial.radio.tell("raise_alarm", "asystole")
            trial.radio.tell("clear_alarms")
            trial.wait(lambda: len(trial.modem.network.uplinks) > uplinks)
        trial.wait(lambda: count_pages() > paged, 0.3)


@fault
def person_deleted_and_name_enrolled_again(trial: Trial, gateway: Gateway) -> None:
    """The kit is of release 0.1.0, so it sends the erased history again."""
    hub, name = trial.hub, f"leaver-{time.monotonic_ns()}"
    kit = Speaker(name, time.time)
    history = [kit.vitals(ago_s, heart_rate_bpm=61) for ago_s in range(100, 0, -10)]
    held = f"SELECT seq FROM messages JOIN devices ON devices.id = device_id WHERE name = '{name}'"

    def send_until_stored(said: list[tuple[str, bytes]], last_seq: int) -> None:
        wait_until(trial.old_release.connected.is_set)
        for topic, payload in said:
            trial.old_release.publish(topic, payload)
        trial.wait(lambda: last_seq in [seq for (seq,) in hub.query(held)], 0.3)

    if hub.clock_error_s:  # The commands read the true clock, and on one machine the two cannot differ.
        hub.set_clock(0)
    send_until_stored(history, len(history))
    trial.raise_alarm(gateway)
    hub.command("delete", name, "--yes")
    hub.command("enrol", name, "--out", trial.folder / name)
    send_until_stored([*history, kit.vitals(heart_rate_bpm=62)], len(history) + 1)
    trial.erased_but_back += len(hub.query(held)) - 1
    hub.command("delete", name, "--yes")


@fault
def old_backup_restored(trial: Trial, gateway: Gateway) -> None:
    with _restored_afterwards(trial):
        trial.raise_alarm_and_wait(gateway)


@fault
def database_damaged(trial: Trial, gateway: Gateway) -> None:
    """The hub is started on a database in which the first page of an index is overwritten."""
    hub = trial.hub
    with _restored_afterwards(trial):
        told = len(trial.phone.received)
        with _killed(hub), ExitStack() as stopped:
            if trial.postgres:
                ((name,),) = hub.query("SELECT pg_relation_filepath('messages_once')")
                file, offset = trial.postgres.folder / name, 0
                trial.postgres.stop()
                stopped.callback(trial.postgres.start)
            else:
                hub.query("PRAGMA wal_checkpoint(TRUNCATE)")
                ((page,),) = hub.query("SELECT rootpage FROM sqlite_master WHERE name = 'messages_once'")
                file, offset = hub.disk.outside / "hub.db", (page - 1) * 4096
            with file.open("r+b") as damaged:
                damaged.seek(offset)
                damaged.write(b"\xa5" * 4096)
        trial.wait(lambda: FAILING in trial.phone.titles[told:])
        trial.raise_alarm_and_wait(gateway, "a failing database")


@fault
def database_emptied(trial: Trial, gateway: Gateway) -> None:
    hub = trial.hub
    with _restored_afterwards(trial):
        told = len(trial.phone.received)
        with _killed(hub):
            if trial.postgres:
                hub.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            else:
                for file in hub.disk.outside.glob("hub.db*"):
                    file.write_bytes(b"")
        trial.wait(lambda: FAILING in trial.phone.titles[told:])
        trial.raise_alarm_and_wait(gateway, "a failing database")


@contextmanager
def _restored_afterwards(trial: Trial) -> Iterator[None]:
    trial.hub.command("backup", backup := trial.folder / "backup")
    yield
    trial.hub.command("restore", backup)
    backup.unlink()
    for kept in trial.hub.disk.outside.glob("before-restore*"):
        kept.unlink()
    trial.wait_for_health()
    # The next fault may destroy a card that holds the only copy of what the backup lacks.
    trial.deliver_all_of(*trial.gateways)
    for gateway in trial.gateways:
        gateway.is_counted = True
