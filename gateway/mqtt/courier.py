"""Waits for a journal to empty, for the commands that end when all is delivered."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from pulsegate.common.errors import InputError, PulsegateError
from pulsegate.gateway.journal import Journal, find_journals
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.link import MqttLink

REFUSAL_PATIENCE_S = 3.0


class Undelivered(PulsegateError):
    """Messages remain, because the wait ran out or the user stopped it."""


def wait_for_delivery(link: MqttLink, patience_s: float, is_stopping: Callable[[], bool]) -> None:
    """Gives up after `patience_s` without progress, and sooner on a refusal, which only the user can mend."""
    deliveries, progress_at_s = link.sender.deliveries, time.monotonic()
    while link.journal.backlog:
        if link.sender.deliveries > deliveries:
            deliveries, progress_at_s = link.sender.deliveries, time.monotonic()
        idle_s = time.monotonic() - progress_at_s
        cause = f"cannot deliver to the broker at {link.connection.address}: {link.trouble}"
        unsaved = "" if link.journal.is_durable else ". What the journal could not save is lost"
        if is_stopping():
            raise Undelivered(f"stopped before all was delivered{unsaved}")
        if idle_s > REFUSAL_PATIENCE_S and (link.connection.refused or link.sender.refusal_by_topic):
            raise InputError(f"{cause}. Check the login, the certificates and the broker's ACL{unsaved}")
        if idle_s > patience_s:
            raise Undelivered(cause + unsaved)
        time.sleep(0.01)


def flush(state_dir: Path, config: MqttConfig, patience_s: float, is_stopping: Callable[[], bool]) -> int:
    """Deliver what every journal in a state folder holds. Returns how many messages that was."""
    delivered = 0
    for device, origin in find_journals(state_dir):
        with Journal(state_dir, device, origin) as journal:
            if journal.backlog:
                with closing(MqttLink(config, journal)) as link:
                    link.connect()
                    wait_for_delivery(link, patience_s, is_stopping)
                delivered += link.sender.deliveries
    return delivered
