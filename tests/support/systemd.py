"""The shipped units, and systemd's end of the notify protocol."""

import socket
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

DEPLOY_DIR = Path(__file__).parents[2] / "deploy"
UNITS_DIR = DEPLOY_DIR / "systemd"
SERVICES = ["pulsegate", "pulsegate-hub", "pulsegate-bridge"]


def unit_settings(service):
    """Each key's values, in the order in which systemd reads them."""
    settings = defaultdict(list)
    for name in (f"{service}.service", "service.conf"):
        for line in (UNITS_DIR / name).read_text().splitlines():
            key, equals, value = line.partition("=")
            if equals and not key.startswith("#"):
                settings[key].append(value)
    return settings


class NotifySocket:
    """Like systemd it reads all the time: the kernel queues as few as ten lines, and refuses the rest."""

    def __init__(self, watchdog_s=None):
        self._folder = tempfile.TemporaryDirectory()  # pytest's own paths can be too long for a socket.
        self.environment = {"NOTIFY_SOCKET": f"{self._folder.name}/notify"}
        if watchdog_s:
            self.environment["WATCHDOG_USEC"] = str(int(watchdog_s * 1e6))
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self.environment["NOTIFY_SOCKET"])
        self._lines, self._caught_up = [], threading.Semaphore(0)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def lines(self):
        """All that has arrived so far."""
        self._tell(b"\0")
        assert self._caught_up.acquire(timeout=30)
        return list(self._lines)

    def _tell(self, datagram):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as own:
            own.sendto(datagram, self.environment["NOTIFY_SOCKET"])

    def _read(self):
        while datagram := self._socket.recv(4096):
            if datagram == b"\0":
                self._caught_up.release()
            else:
                self._lines += datagram.decode().splitlines()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tell(b"")
        self._reader.join()
        self._socket.close()
        self._folder.cleanup()
