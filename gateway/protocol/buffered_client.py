"""paho's client, with few system calls for many messages.

paho reads each message with three or four calls, and acknowledges it with another. At each, a busy thread
can take the interpreter for 5 ms, so a hub that is making a report would fall behind its fleet.
"""

from typing import Any

from paho.mqtt.client import Client

READ_BYTES = 64 * 1024
ACKNOWLEDGEMENT_BYTES = 4


class BufferedClient(Client):
    """For one connection."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.unread = bytearray()
        """`select` knows nothing of these."""
        self._unsent = bytearray()

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.unread:
            self.unread += super()._sock_recv(READ_BYTES)
        taken = bytes(self.unread[:bufsize])
        del self.unread[:bufsize]
        return taken

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """Acknowledgements go with the packet that follows them."""
        if len(buf) == ACKNOWLEDGEMENT_BYTES and self.want_write():
            self._unsent += buf
            return len(buf)
        while self._unsent:
            del self._unsent[: super()._sock_send(self._unsent)]
        return super()._sock_send(buf)
