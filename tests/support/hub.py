"""A hub's store on a clock that the test moves, and a web server that takes notifications."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from sqlalchemy import select

from pulsegate.hub.duties.watch import Watch
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.worker import store_deliveries
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import read_counters
from pulsegate.hub.store.people import find_person
from pulsegate.hub.views.history import read_history
from pulsegate.hub.views.triage import read_person, read_triage
from tests.support.speaker import Speaker


def hear(state, *said, retained=False):
    """Store messages as if the broker had just delivered them."""
    deliveries = [Delivery(topic, payload, retained, state.database.clock()) for topic, payload in said]
    store_deliveries(state.database, deliveries, state.config.silent_after_s)


class Site(HubState):
    hear = hear

    def __init__(self, folder, config):
        self.now_s = 1_800_001_800.0  # Half past the hour.
        super().__init__(folder, config, lambda: self.now_s)
        self.watch = Watch(self.database, config.silent_after_s, config.unknown_after_s).step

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
            return read_history(connection, find_person(connection, name), span, self.now_s)


class Phone:
    """`url` is an Apprise URL. While `status` is an error, nothing reaches `received`."""

    def __init__(self):
        self.received, self.status = [], 200
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if phone.status == 200:
                    phone.received.append(message)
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
