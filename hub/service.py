"""Puts the hub's parts on threads, and stops them."""

import fcntl
import secrets
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
import uvicorn

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection
from pulsegate.hub.accounts import create_login_link
from pulsegate.hub.config import HubConfig
from pulsegate.hub.duties import outbox
from pulsegate.hub.duties.loop import Loop
from pulsegate.hub.duties.paging import Pager, load_targets
from pulsegate.hub.duties.watch import Watch
from pulsegate.hub.ingest.lorawan import TOPIC_FILTERS
from pulsegate.hub.ingest.worker import BATCH_MESSAGES, IN_FLIGHT_MESSAGES, Ingest, subscriptions
from pulsegate.hub.state import HubState
from pulsegate.hub.store.removal import remove_old_data
from pulsegate.hub.web.app import create_app
from pulsegate.hub.web.context import Context

SESSION_EXPIRY_S = 7 * 86_400
BATCH_PAUSE_S = 0.05
"""Lets messages gather, because one commit for fifty costs little more than one for each."""
DUTY_INTERVAL_S = 0.5
STUCK_AFTER_S = 25
STOP_WAIT_S = 1.0


class Worker:
    """Ingest alone. It keeps no session, or the broker would go on dealing it messages after it has gone."""

    def __init__(self, state: HubState, *, first: bool = False, session_expiry_s: int = 0) -> None:
        if state.database.is_sqlite and not first:
            raise InputError(
                'more ingest workers need PostgreSQL. Set database = "postgresql://..." in the config'
            )
        self.state = state
        self.ingest = Ingest(state.database, state.config.silent_after_s)
        self._stop = threading.Event()
        self._vital_loops = [Loop("storing messages", self.ingest.step, BATCH_PAUSE_S, self._stop)]
        self._other_loops: list[Loop] = []
        self.connection = Connection(
            state.broker,
            f"_hub-{state.id}" + ("" if first else f"-{secrets.token_hex(3)}"),
            self.ingest,
            subscriptions=subscriptions(shared=not state.database.is_sqlite, first_worker=first),
            session_expiry_s=session_expiry_s,
            manual_ack=True,
            receive_maximum=IN_FLIGHT_MESSAGES,
        )
        self._connections = [self.connection]

    @property
    def is_turning(self) -> bool:
        """False when a restart might help."""
        return all(time.monotonic() - loop.turned_s < STUCK_AFTER_S for loop in self._vital_loops)

    def problems(self) -> list[str]:
        """In words that hold nothing about any person."""
        found = [
            f"No connection to the broker at {each.address}: {each.problem or 'connecting'}"
            for each in self._connections
            if not each.connected.is_set()
        ]
        loops = self._vital_loops + self._other_loops
        found += [f"The hub is failing at {loop.name}; see its log" for loop in loops if loop.is_failing]
        return found + ([] if self.is_turning else ["The hub is stuck"])

    def __enter__(self) -> Self:
        for loop in self._vital_loops + self._other_loops:
            loop.thread.start()
        for connection in self._connections:
            connection.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        deadline_s = time.monotonic() + STOP_WAIT_S
        for loop in self._vital_loops + self._other_loops:
            loop.thread.join(max(0, deadline_s - time.monotonic()))
        for connection in self._connections:
            connection.close()


class Hub(Worker):
    """The first ingest worker, with the duties and the web page."""

    def __init__(self, state: HubState, session_expiry_s: int = SESSION_EXPIRY_S) -> None:
        super().__init__(state, first=True, session_expiry_s=session_expiry_s)
        config, database = state.config, state.database
        targets = load_targets(config.notify)
        self._connections += [
            Connection(
                server,
                f"_hub-{state.id}-lorawan{number}",
                self.ingest,
                subscriptions=TOPIC_FILTERS,
                manual_ack=True,
                session_expiry_s=session_expiry_s,
            )
            for number, server in enumerate(config.lorawan)
        ]
        context = Context(state, self.ingest, self._publish, self.problems, self._stop)
        self._server = _web_server(context)
        with ExitStack() as resources:
            resources.enter_context(_only_hub_in(state.folder))
            self._socket = resources.enter_context(_listen(config))
            self._resources = resources.pop_all()
        bound = config.address._replace(port=self._socket.getsockname()[1])
        self.url = msgspec.structs.replace(config, listen=str(bound)).page_url
        self._web_thread = threading.Thread(
            target=self._server.run, args=([self._socket],), name="web", daemon=True
        )

        pager = Pager(database, config.notify, self.url)
        pager.reassign()
        watch = Watch(database, config.silent_after_s, config.unknown_after_s)
        duty: Callable[..., Loop] = partial(Loop, interval_s=DUTY_INTERVAL_S, stop=self._stop)
        self._vital_loops += [
            duty("watching for silence", watch.step),
            duty("planning notifications", pager.plan),
        ]
        self._other_loops += [
            duty("sending to devices", self._send),
            duty(
                "removing old data",
                partial(remove_old_data, database, config.retention_days),
                interval_s=3600,
            ),
            *(duty(f"notifying {each.name}", partial(pager.deliver, each)) for each in targets),
        ]

    def login_link(self) -> str:
        """It logs one browser in as an admin, within the hour."""
        return create_login_link(self.state.database, self.url, "(hub)")

    @property
    def is_turning(self) -> bool:
        return super().is_turning and self._web_thread.is_alive()

    def __enter__(self) -> Self:
        self._web_thread.start()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        super().__exit__()
        self._web_thread.join(STOP_WAIT_S / 2)
        self._resources.close()

    def _publish(self, topic: str, payload: bytes, retain: bool) -> bool:
        return self.connection.publish(topic, payload, retain=retain) is not None

    def _send(self) -> None:
        if self.connection.connected.is_set():
            outbox.send_commands(self.state.database, self.state.key, self._publish)
            outbox.erase_retained(self.state.database, self._publish)
            if self.ingest.backlog < BATCH_MESSAGES:  # Or what looks missing may only be waiting.
                outbox.ask_for_gaps(self.state.database, self._publish)


@contextmanager
def temporary_hub(broker: BrokerConfig) -> Iterator[Hub]:
    """A hub on a free loopback port, whose data goes when the block ends. See `Hub.login_link`."""
    with (
        tempfile.TemporaryDirectory(prefix="pulsegate-hub-") as folder,
        HubState(Path(folder), HubConfig(listen="127.0.0.1:0", mqtt=broker)) as state,
        Hub(state, session_expiry_s=0) as hub,
    ):
        hub.connection.connected.wait(5)
        yield hub


@contextmanager
def _only_hub_in(folder: Path) -> Iterator[None]:
    with (folder / "hub.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"a hub is already running in {folder}. Stop it, or give another `state=`"
            ) from error
        yield


def _listen(config: HubConfig) -> socket.socket:
    address = config.address
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}. Choose another `listen=`") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms.
    return listener


def _web_server(context: Context) -> uvicorn.Server:
    config = context.state.config
    settings = uvicorn.Config(
        create_app(context),
        log_config=None,
        access_log=False,  # Paths name people, and a login link holds its token.
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
        ssl_certfile=config.cert_file,
        ssl_keyfile=config.key_file,
        ssl_keyfile_password="-",  # Never prompt.
    )
    try:
        settings.load()
    except (OSError, ssl.SSLError) as error:
        raise InputError(
            f"cannot use cert_file {config.cert_file} with its key_file: {error.strerror}"
        ) from error
    return uvicorn.Server(settings)
