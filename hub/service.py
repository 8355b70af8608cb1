"""Puts the hub's parts on threads, and stops them."""

import os
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
import uvicorn

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection
from pulsegate.hub.accounts import create_login_link
from pulsegate.hub.alarms.desk import Desk, Route
from pulsegate.hub.alarms.listeners import AlarmIngest, LevelListener
from pulsegate.hub.alarms.logbook import Logbook
from pulsegate.hub.config import HubConfig, NotifyConfig
from pulsegate.hub.duties import outbox
from pulsegate.hub.duties.loop import Loop
from pulsegate.hub.duties.repair import GapRepair
from pulsegate.hub.duties.self_watch import Hearing, Troubles, disk_warning
from pulsegate.hub.ingest.live import LiveFeeds
from pulsegate.hub.ingest.storing_process import StoringProcess
from pulsegate.hub.ingest.worker import (
    BATCH_MESSAGES,
    IN_FLIGHT_MESSAGES,
    Ingest,
    Store,
    store_in_this_process,
    subscriptions,
)
from pulsegate.hub.paging.noticer import Noticer
from pulsegate.hub.paging.pager import Pager
from pulsegate.hub.paging.post import posts
from pulsegate.hub.state import HubState, only_hub_in
from pulsegate.hub.store.access import AccessFollower
from pulsegate.hub.store.database import RESTORE_ADVICE, describe_failure, is_out_of_order
from pulsegate.hub.store.removal import remove_old_data
from pulsegate.hub.study.summing import sum_up_due
from pulsegate.hub.web.app import create_app
from pulsegate.hub.web.context import Context

SESSION_EXPIRY_S = 7 * 86_400
MAX_STORING_PROCESSES = 4
REPAIR_INTERVAL_S = 0.05
PAGING_INTERVAL_S = 0.05
DUTY_INTERVAL_S = 0.5
POST_INTERVAL_S = 2.0
SUMMING_S = 0.2
"""At a time, and then it rests four times as long."""
STUCK_AFTER_S = 25
UNSTORABLE_SHOWN_FOR_S = 600
STOP_WAIT_S = 1.0
DATABASE_TROUBLE = "cannot store messages"


class Worker:
    """Ingest alone. It keeps no session, or the broker would go on dealing it messages after it has gone."""

    def __init__(self, state: HubState, *, first: bool = False, session_expiry_s: int = 0) -> None:
        if state.database.is_sqlite and not first:
            raise InputError(
                'more ingest workers need PostgreSQL. Set database = "postgresql://..." in the config'
            )
        self.state = state
        database, silent_after_s = state.database, state.config.silent_after_s
        # SQLite takes one writer at a time, and a further worker is a process of its own already.
        count = min(os.cpu_count() or 1, MAX_STORING_PROCESSES) if first and not database.is_sqlite else 0
        self.processes = [StoringProcess(database, silent_after_s) for _ in range(count)]
        stores: list[Store] = [each.store for each in self.processes]
        stores = stores or [store_in_this_process(database, silent_after_s)]
        self.ingest = Ingest(database.clock, stores)
        self._ingests = [self.ingest]
        self._stop = threading.Event()
        self._storing_loops = [
            Loop("storing messages", partial(self.ingest.step, lane), 0, self._stop)
            for lane in range(len(stores))
        ]
        self._vital_loops = [] if first else self._storing_loops
        self._loops = list(self._storing_loops)
        self.connection = Connection(
            state.broker,
            f"_hub-{state.id}-{'routine' if first else secrets.token_hex(3)}",
            self.ingest,
            subscriptions=subscriptions(shared=not state.database.is_sqlite, first_worker=first),
            session_expiry_s=session_expiry_s,
            manual_ack=True,
            receive_maximum=IN_FLIGHT_MESSAGES,
        )
        self.connections = [self.connection]

    @property
    def is_turning(self) -> bool:
        """False when a restart might help."""
        return not any(map(_is_stuck, self._vital_loops))

    @property
    def backlog(self) -> int:
        """Messages that have come and are not yet stored."""
        return sum(ingest.backlog for ingest in self._ingests)

    def problems(self) -> list[str]:
        """In words that hold nothing about any person."""
        return list(self._troubles().values())

    def __enter__(self) -> Self:
        for process in self.processes:
            process.start()
        for loop in self._loops:
            loop.thread.start()
        for connection in self.connections:
            connection.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        deadline_s = time.monotonic() + STOP_WAIT_S
        for loop in self._loops:
            loop.thread.join(max(0, deadline_s - time.monotonic()))
        for connection in self.connections:
            connection.close()
        for process in self.processes:
            process.close()

    def _troubles(self) -> dict[str, str]:
        """By title. Several parts that fail for one cause make one entry."""
        found = {
            f"no connection to the broker at {each.address}": (
                f"No connection to the broker at {each.address}: {each.problem or 'connecting'}. "
                "No alarm can come that way until it is back"
            )
            for each in self.connections
            if not each.connected.is_set()
        }
        causes = ["it does not answer" for loop in self._storing_loops if _is_stuck(loop)]
        for loop in self._loops:
            if (failure := loop.failure) and is_out_of_order(failure):
                causes.append(describe_failure(failure))
            elif failure:
                found[f"failing at {loop.name}"] = f"The hub is failing at {loop.name}; see its log"
        if self.state.database.is_damaged:
            causes.append(f"it is damaged. {RESTORE_ADVICE}")
        if any(time.monotonic() - each.unstorable_s < UNSTORABLE_SHOWN_FOR_S for each in self._ingests):
            causes.append("it refuses some messages, which are set aside")
        if causes:
            found[DATABASE_TROUBLE] = f"The database is failing: {causes[0]}. Alarms are still paged"
        return found | ({} if self.is_turning else {"stuck": "The hub is stuck"})


class Hub(Worker):
    """The first ingest worker, with the alarm desk, the pager, the duties and the web page."""

    def __init__(self, state: HubState, session_expiry_s: int = SESSION_EXPIRY_S) -> None:
        super().__init__(state, first=True, session_expiry_s=session_expiry_s)
        with ExitStack() as resources:
            resources.enter_context(only_hub_in(state.folder))
            self._socket = resources.enter_context(_listen(state.config))
            bound = state.config.address._replace(port=self._socket.getsockname()[1])
            self.url = msgspec.structs.replace(state.config, listen=str(bound)).page_url
            self._open_desk(session_expiry_s)
            self._server = _web_server(Context(state, self, self._stop))
            self._resources = resources.pop_all()
        self._web_thread = threading.Thread(
            target=self._server.run, args=([self._socket],), name="web", daemon=True
        )

        duty: Callable[..., Loop] = partial(Loop, interval_s=DUTY_INTERVAL_S, stop=self._stop)
        urgent: Callable[..., Loop] = partial(duty, interval_s=PAGING_INTERVAL_S)
        retention = partial(remove_old_data, state.database, state.config.retention_days)
        self._repair = GapRepair(state.database, self.publish)
        self._posts = list(posts(state.database, state.config.notify, self.url))
        unhurried: Callable[..., Loop] = partial(duty, interval_s=POST_INTERVAL_S)
        self._storing_loops += [storing := duty("storing alarms", self._alarms.step, interval_s=0)]
        # A restart would not bring a database back, and would interrupt the paging.
        self._vital_loops = [urgent("deciding on alarms", self._decide), duty("watching", self._watch)]
        self._loops += [
            storing,
            *self._vital_loops,
            *(
                urgent(f"notifying {each.name}", partial(self.pager.deliver, each))
                for each in self.pager.targets
            ),
            duty("keeping its logbook", self._keep_logbook, interval_s=0),
            duty("sending to devices", self._send),
            duty("asking for missing messages", self._ask_for_gaps, interval_s=REPAIR_INTERVAL_S),
            duty("summing up", partial(sum_up_due, state.database, SUMMING_S), interval_s=4 * SUMMING_S),
            unhurried("noticing findings", Noticer(state.database, state.config.notify).step),
            *(unhurried(f"writing to {post.target.name}", post.step) for post in self._posts),
            duty("forgetting old alarms", self.desk.forget_old, interval_s=30),
            duty("removing old data", retention, interval_s=3600),
        ]

    def login_link(self) -> str:
        """It logs one browser in as an admin, within the hour."""
        return create_login_link(self.state.database, self.url, "(hub)")

    @property
    def is_turning(self) -> bool:
        return super().is_turning and self._web_thread.is_alive()

    def problems(self) -> list[str]:
        failing = self.pager.count_failing() + sum(post.is_failing for post in self._posts)
        retries = [f"Notifications are failing; {failing} waiting to be tried again"] if failing else []
        return super().problems() + retries

    def warning(self) -> str | None:
        """Of what will become a problem."""
        return disk_warning(self.state.folder, len(self.desk.people))

    def publish(self, topic: str, payload: bytes, retain: bool) -> bool:
        return self.connection.publish(topic, payload, retain=retain) is not None

    def __enter__(self) -> Self:
        self._web_thread.start()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        super().__exit__()
        with suppress(OSError):
            self._logbook.save()
        self._web_thread.join(STOP_WAIT_S / 2)
        self._resources.close()

    def _open_desk(self, session_expiry_s: int) -> None:
        state, config = self.state, self.state.config
        self.desk = desk = Desk(config, state.database.clock)
        self.live = LiveFeeds(state.database.clock)
        self._access = AccessFollower(state.access_file, desk.follow_access)
        self._access.look()
        self._logbook = Logbook(state.folder, desk)
        self._alarms = AlarmIngest(state, desk, session_expiry_s)
        self._alarms.recorder.start()
        self.pager = Pager(desk, config.notify, self.url)
        self._notices = Troubles(self.pager, config.notify.escalate_after_s)

        own, *network_servers = (listener.connection for listener in self._alarms.listeners)
        levels = LevelListener(state, desk, self.live).connection
        self._ingests += self._alarms.listeners
        self.connections = [own, levels, self.connection, *network_servers]
        self._routes: dict[Route, list[Connection]] = {
            "mqtt": [own, levels],
            "lorawan": [own, *network_servers],
        }
        self._hearing = {route: Hearing(config.silent_after_s, desk.steady_s()) for route in self._routes}

    def _decide(self) -> None:
        self._access.look()
        self.desk.decide()
        self.pager.plan()

    def _keep_logbook(self) -> None:
        self.pager.has_sent.wait(PAGING_INTERVAL_S)  # Until it is noted, a crash would have it sent again.
        self.pager.has_sent.clear()
        self._logbook.save()

    def _watch(self) -> None:
        now_s = self.desk.steady_s()
        for route, connections in self._routes.items():
            self._hearing[route].note(all(each.connected.is_set() for each in connections), now_s)
        self.desk.watch(lambda route: self._hearing[route].can_judge)
        troubles = self._troubles()
        if warning := self.warning():
            troubles["the disk is filling up"] = warning
        self._notices.note(troubles, now_s)

    def _send(self) -> None:
        database = self.state.database
        if self.connection.connected.is_set():
            outbox.send_commands(database, self.state.key, self.publish)
            outbox.erase_retained(database, self.publish)

    def _ask_for_gaps(self) -> None:
        room = IN_FLIGHT_MESSAGES - self.ingest.backlog
        busy = self._alarms.listeners[0].inbox.senders_with_more_than(BATCH_MESSAGES // 10)
        if not (self.connection.connected.is_set() and self._repair.step(room, busy)):
            self._stop.wait(DUTY_INTERVAL_S)


def _is_stuck(loop: Loop) -> bool:
    return time.monotonic() - loop.turned_s > STUCK_AFTER_S


@contextmanager
def local_hub(folder: Path, broker: BrokerConfig, notify: NotifyConfig) -> Iterator[Hub]:
    """A hub on a free loopback port, for as long as the block lasts. See `Hub.login_link`."""
    with (
        HubState(folder, HubConfig(listen="127.0.0.1:0", mqtt=broker, notify=notify)) as state,
        Hub(state, session_expiry_s=0) as hub,
    ):
        for connection in hub.connections:
            connection.connected.wait(5)
        yield hub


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
