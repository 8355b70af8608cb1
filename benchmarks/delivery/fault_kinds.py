"""Each kind of fault. A high alarm is raised during every one."""

import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.delivery.parties import Gateway, Hub, Subscriber
from benchmarks.delivery.trial import OPEN_ACL, Trial
from benchmarks.processes import children
from tests.support.mosquitto import Mosquitto, wait_until
from tests.support.relay import Relay, State
from tests.support.speaker import Speaker

FLOOD_ALARMS = 1000
FAILING = "Hub: cannot store messages"

Fault = Callable[[Trial, Gateway], None]
FAULTS: dict[str, Fault] = {}


def fault(function: Fault) -> Fault:
    FAULTS[function.__name__.replace("_", " ")] = function
    return function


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


def _send_as_old_release(trial: Trial, said: list[tuple[str, bytes]]) -> None:
    """Such a kit has no journal here, so what a full queue at the broker drops must be sent again."""
    wait_until(trial.old_release.connected.is_set)
    for topic, payload in said:
        trial.old_release.publish(topic, payload)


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
    trial.old_release_alarms.append(kind := f"old{len(trial.old_release_alarms)}")
    kit = Speaker("old-kit", time.time)
    _send_as_old_release(trial, [kit.alarm(kind=kind), kit.alarm("cleared", kind=kind)])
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
def storing_process_killed(trial: Trial, gateway: Gateway) -> None:
    """On SQLite the hub has none."""
    for pid in children(trial.hub.process.pid):
        os.kill(pid, signal.SIGKILL)
    trial.raise_alarm_and_linger(gateway)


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
        def is_stored() -> bool:
            _send_as_old_release(trial, said)
            return last_seq in [seq for (seq,) in hub.query(held)]

        trial.wait(is_stored, 0.5)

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
