"""The hub and its ingest workers as services: signals, logs and systemd."""

import gc
import os
import threading
import time
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from pulsegate.common.logs import set_up_logging
from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.common.systemd import Notifier
from pulsegate.hub.accounts import list_accounts
from pulsegate.hub.service import Hub, Worker
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import UnavailableError

LOOK_EVERY_S = 0.2


def serve_hub(state: HubState) -> None:
    set_up_logging()
    hub = Hub(state)
    print(f"The hub is at {hub.url}", flush=True)
    with suppress(UnavailableError, DBAPIError):  # The hub will say so itself, and must page all the same.
        _offer_first_login(hub)
    _run_until_stopped(hub)


def _offer_first_login(hub: Hub) -> None:
    state = hub.state
    if not any(kind == "user" for kind, _, _ in list_accounts(state.database)):
        print("It has no user yet. Add one with: pulsegate hub user NAME --role admin", flush=True)
        if (
            "NOTIFY_SOCKET" not in os.environ and state.config.address.is_loopback
        ):  # A service's log holds no secrets.
            print(f"Until then, this link logs you in once: {hub.login_link()}", flush=True)


def serve_worker(state: HubState) -> None:
    worker = Worker(state)
    set_up_logging()
    _run_until_stopped(worker)


def _run_until_stopped(worker: Worker) -> None:
    notifier, stop, told = Notifier(), threading.Event(), None
    gc.freeze()  # A burst of alarms would have the collector go through every imported module many times.
    with handling(STOP_SIGNALS, stop.set), worker:
        notifier.ready()
        while not stop.is_set():
            if worker.is_turning:
                notifier.feed_watchdog()
            if (problems := worker.problems()) != told:
                notifier.status("; ".join(told := problems) or "Running")
            time.sleep(LOOK_EVERY_S)  # Not `stop.wait`, whose lock the signal handler needs.
        notifier.stopping()
