"""A hub's store on a clock that the test moves, and a web server that takes notifications."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from msgspec.structs import asdict
from sqlalchemy import select

from pulsegate.hub.alarms.desk import Desk
from pulsegate.hub.alarms.logbook import Logbook
from pulsegate.hub.alarms.person import HOLD_S
from pulsegate.hub.alarms.recorder import Recorder
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.batch import store_deliveries
from pulsegate.hub.state import HubState
from pulsegate.hub.store.access import AccessFollower
from pulsegate.hub.store.database import read_counters
from pulsegate.hub.store.people import find_person
from pulsegate.hub.store.schema import alarms, episodes
from pulsegate.hub.store.unsummed import Heart
from pulsegate.hub.study.episodes import read_episodes
from pulsegate.hub.study.summing import sum_up_person
from pulsegate.hub.study.totals import Period, read_summary
from pulsegate.hub.views.history import read_history, span_of
from pulsegate.hub.views.triage import read_person, read_triage
from tests.support.mosquitto import wait_until
from tests.support.speaker import Speaker

PASSWORD = "a long password"


def hear(hub, *said):
    """Give messages to a running hub as if the broker had just delivered them, and wait until they show."""
    state = hub.state
    deliveries = [Delivery(topic, payload, False, state.database.clock()) for topic, payload in said]
    for delivery in deliveries:
        hub.desk.hear(delivery, is_prompt=True)

    def is_recorded():
        with state.database.read() as connection, hub.desk.lock:
            revisions = dict(connection.execute(select(alarms.c.id, alarms.c.revision)).all())
            return all(revisions.get(id) == each.revision for id, each in hub.desk.register.by_id.items())

    wait_until(is_recorded)
    store_deliveries(state.database, deliveries, state.config.silent_after_s)


class Site(HubState):
    """The hub's parts without its threads."""

    def __init__(self, folder, config):
        self.now_s = 1_800_001_800.0  # Half past the hour.
        super().__init__(folder, config, lambda: self.now_s)
        self._start_desk()

    def restart(self):
        self._logbook.save()
        self._start_desk()

    def hear(self, *said, retained=False, is_prompt=True):
        deliveries = [Delivery(topic, payload, retained, self.now_s) for topic, payload in said]
        with self._one_at_a_time:
            self._access.look()
            for delivery in deliveries:
                self.desk.hear(delivery, is_prompt=is_prompt)
            self.record()
        store_deliveries(self.database, deliveries, self.config.silent_after_s)

    def watch(self):
        self._access.look()
        self.record()
        self.desk.decide()
        self.desk.watch()
        self.record()

    def let_late_alarms_settle(self):
        self.now_s += HOLD_S
        self.watch()

    def _start_desk(self):
        self.desk = Desk(self.config, self.database.clock)
        self._access = AccessFollower(self.access_file, self.desk.follow_access)
        self._access.look()
        self._logbook = Logbook(self.folder, self.desk)
        recorder = Recorder(self, self.desk)
        recorder.start()
        self.record, self._one_at_a_time = recorder.step, threading.Lock()

    def speaker(self, name="home-1", *, clock_error_s=0, **options):
        return Speaker(name, lambda: self.now_s + clock_error_s, **options)

    def rows(self, table):
        with self.database.read() as connection:
            return connection.execute(select(table).order_by(*table.primary_key)).all()

    def counters(self):
        with self.database.read() as connection:
            return read_counters(connection)

    def person(self, name="home-1"):
        with self.database.read() as connection:
            return read_person(connection, self.now_s, name)

    def triage(self, **options):
        with self.database.read() as connection:
            return read_triage(connection, self.now_s, **options)

    def history(self, span, name="home-1"):
        with self.database.read() as connection:
            person = find_person(connection, name)
            return read_history(connection, person, *span_of(connection, person, span, Period(), self.now_s))

    def row_of(self, name="home-1"):
        with self.database.read() as connection:
            return find_person(connection, name)

    def summary(self, *period, name="home-1"):
        return asdict(read_summary(self.database, Heart.of(self.row_of(name)), Period(*period)))

    def episodes(self, name="home-1"):
        sum_up_person(self.database, heart := Heart.of(self.row_of(name)))
        with self.database.read() as connection:
            return read_episodes(connection, self.now_s, heart.owns(episodes), limit=None, newest_first=False)


class Phone:
    """`url` is an Apprise URL. While `status` is an error, nothing reaches `received`."""

    def __init__(self):
        self.received, self.priorities, self.times_s, self.status = [], [], [], 200
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if phone.status == 200:
                    phone.times_s.append(time.time())
                    phone.received.append(message)
                    phone.priorities.append(self.headers["X-Priority"])
                self.send_response(phone.status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}"

    @property
    def titles(self):
        return [message["title"] for message in self.received]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
