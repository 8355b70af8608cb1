"""A TCP relay on loopback, standing in for a network that fails."""

import select
import socket
import threading
from contextlib import suppress
from typing import Literal, Self

from tests.support.mosquitto import free_port

State = Literal["open", "cut", "swallowing"]
CONNECT = 0x10
UNACCEPTABLE_VERSION = bytes([0x20, 2, 0, 1])


class Relay:
    """While `swallowing`, connections stay up and their data vanishes, as when a router loses power."""

    def __init__(self, target_port: int, *, refuses_version_5: bool = False) -> None:
        """`refuses_version_5` makes the broker behind it look like one that speaks only MQTT 3.1.1."""
        self._refuses_version_5 = refuses_version_5
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.state: State = "open"
        self.swallowed_bytes = 0
        self._target_port = target_port
        self._peers: dict[socket.socket, socket.socket] = {}
        self._has_swallowed = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self) -> Self:
        self._server = socket.create_server(("127.0.0.1", self.port))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()

    def _serve(self) -> None:
        with self._server:
            while not self._closed.is_set():
                readable, _, _ = select.select([self._server, *self._peers], [], [], 0.02)
                if self.state == "cut" or (self.state == "open" and self._has_swallowed):
                    self._drop(*self._peers)  # TCP never delivers a stream with a hole in it.
                    self._has_swallowed = False
                for end in readable:
                    if end is self._server:
                        self._accept()
                    elif end in self._peers:
                        self._pass_on(end)
            self._drop(*self._peers)

    def _accept(self) -> None:
        near, _ = self._server.accept()
        far = socket.socket()
        self._peers |= {near: far, far: near}
        for end in (near, far):
            end.settimeout(0.5)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.state == "cut" or far.connect_ex(("127.0.0.1", self._target_port)):
            self._drop(near, far)

    def _pass_on(self, end: socket.socket) -> None:
        with suppress(OSError):
            if data := end.recv(65536):
                if self._refuses_version_5 and data[0] == CONNECT and b"\x00\x04MQTT\x05" in data[:12]:
                    end.sendall(UNACCEPTABLE_VERSION)
                elif self.state == "swallowing":
                    self._has_swallowed = True
                    self.swallowed_bytes += len(data)
                else:
                    self._peers[end].sendall(data)
                return
        self._drop(end, self._peers[end])

    def _drop(self, *ends: socket.socket) -> None:
        for end in ends:
            del self._peers[end]
            end.close()
