"""Stores batches in a child process, so that the hub's own has time for alarms and pages.

The child holds nothing of its own: a batch stays with the hub until the child has said that it is stored.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pulsegate.common.errors import PulsegateError
from pulsegate.common.logs import set_up_logging
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.batch import store_deliveries
from pulsegate.hub.store.database import (
    LOCK_WAIT_S,
    Database,
    UnavailableError,
    describe_failure,
    is_out_of_order,
)

FIRST_PATIENCE_S = LOCK_WAIT_S + 5.0


class StoringError(PulsegateError):
    pass


class _Failure(NamedTuple):
    cause: str
    is_out_of_order: bool
    is_damaged: bool


class StoringProcess:
    """For one thread, but any may `close` it. A child that dies or hangs is replaced."""

    def __init__(self, database: Database, silent_after_s: float) -> None:
        self._database, self._settings = database, (database.location, silent_after_s)
        self._patience_s = FIRST_PATIENCE_S
        self._is_closed = False
        self._replacing = threading.Lock()

    def start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._socket.sendall(pickle.dumps(self._settings))  # A command line would show the password.
            # In a group of its own, Ctrl-C reaches only the hub, which then ends it.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                process_group=0,
            )

    def store(self, deliveries: Sequence[Delivery]) -> int:
        """As `store_deliveries`."""
        self._database.require_open()
        try:
            self._socket.settimeout(self._patience_s)
            self._socket.sendall(pickle.dumps([tuple(each) for each in deliveries]))
            with self._socket.makefile("rb") as answers:
                answer: int | _Failure = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            has_hung = isinstance(error, TimeoutError)
            self._patience_s *= 2 if has_hung else 1  # It may only be slow, and must get through at last.
            with self._replacing:
                if not self._is_closed:
                    self._stop()
                    self.start()
            raise StoringError(f"its process {'hung' if has_hung else 'ended'}, and was replaced") from error
        self._patience_s = FIRST_PATIENCE_S
        if isinstance(answer, _Failure):
            self._database.is_damaged |= answer.is_damaged
            raise (UnavailableError if answer.is_out_of_order else StoringError)(answer.cause)
        return answer

    def close(self) -> None:
        with self._replacing:
            self._is_closed = True
            self._stop()

    def _stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._socket.close()


def serve() -> None:
    """The child. It stores on a thread and goes on reading, so that it ends with the hub whatever it does."""
    set_up_logging()
    hub = socket.socket(fileno=sys.stdin.fileno())
    with suppress(OSError, EOFError, pickle.UnpicklingError), hub.makefile("rb") as requests:
        url, silent_after_s = pickle.load(requests)
        database = Database(url, opens_now=False)
        database.is_open = True  # The hub sends nothing until it has opened it.
        while True:
            deliveries = [Delivery(*each) for each in pickle.load(requests)]
            threading.Thread(target=_answer, args=(hub, database, deliveries, silent_after_s)).start()
    os._exit(0)


def _answer(
    hub: socket.socket, database: Database, deliveries: list[Delivery], silent_after_s: float
) -> None:
    answer: int | _Failure
    database.is_damaged = False
    try:
        answer = store_deliveries(database, deliveries, silent_after_s)
    except Exception as error:
        answer = _Failure(describe_failure(error), is_out_of_order(error), database.is_damaged)
    with suppress(OSError):
        hub.sendall(pickle.dumps(answer))
