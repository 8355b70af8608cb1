"""A subscriber that prints each message once, and asks again for those that it missed.

    python examples/subscriber.py HOST PORT

It needs only paho-mqtt. It remembers nothing, so each start fetches every device's whole history. A real one
would save each `Stream` with its data, and use TLS to another machine.
"""

import json
import sys
import threading
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

ASK_EVERY_S = 2.0
MESSAGES_PER_ASK = 600
"""More at once would overflow a stock broker's queue, and open new gaps."""


@dataclass
class Stream:
    """The seqs that are known to exist and have not arrived, as ranges with both ends included."""

    newest_seq: int = 0
    missing: list[tuple[int, int]] = field(default_factory=list)

    def learn_of(self, seq: int) -> None:
        if seq > self.newest_seq:
            self.missing.append((self.newest_seq + 1, seq))
            self.newest_seq = seq

    def settle(self, first: int, last: int) -> bool:
        """Stop waiting for a range. Says whether any of it was missing."""
        start = bisect_left(self.missing, first, key=lambda gap: gap[1])
        end = bisect_right(self.missing, last, key=lambda gap: gap[0])
        if start >= end:
            return False
        rest = (self.missing[start][0], first - 1), (last + 1, self.missing[end - 1][1])
        self.missing[start:end] = [(low, high) for low, high in rest if low <= high]
        return True

    def next_span(self) -> tuple[int, int]:
        """The oldest gaps as one range, because a device takes only so many commands a second."""
        first = self.missing[0][0]
        limit = first + MESSAGES_PER_ASK - 1
        end = bisect_right(self.missing, limit, key=lambda gap: gap[0])
        return first, min(self.missing[end - 1][1], limit)


class Receiver:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._streams: dict[tuple[str, str], Stream] = defaultdict(Stream)
        self._lock = threading.Lock()

    def on_connect(self, *_: object) -> None:
        self._client.subscribe("pulsegate/v1/+/+", qos=1)

    def on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        _, _, device, leaf = message.topic.split("/")
        if leaf not in ("risk", "vitals", "alarm", "strip", "status", "dropped"):
            return
        content = json.loads(message.payload)
        with self._lock:
            stream = self._streams[device, content["stream"]]
            if leaf == "status":  # Only this shows that the very last messages are missing.
                stream.learn_of(content["last_seq"] or 0)
            elif leaf == "dropped":
                if stream.settle(content["first_seq"], content["last_seq"]):
                    print(leaf, message.payload.decode(), flush=True)
            else:
                stream.learn_of(content["seq"])
                if stream.settle(content["seq"], content["seq"]):
                    print(leaf, message.payload.decode(), flush=True)

    def ask_for_missing(self) -> None:
        with self._lock:
            for (device, name), stream in self._streams.items():
                if stream.missing:
                    first, last = stream.next_span()
                    command = {"command": "resend", "stream": name, "first_seq": first, "last_seq": last}
                    self._client.publish(f"pulsegate/v1/{device}/command", json.dumps(command))


def main(host: str, port: int) -> None:
    client = Client(CallbackAPIVersion.VERSION2)
    receiver = Receiver(client)
    client.suppress_exceptions = True  # A message that is not ours must not end the client's thread.
    client.on_connect = receiver.on_connect
    client.on_message = receiver.on_message
    client.reconnect_delay_set(max_delay=5)
    client.connect_async(host, port)
    client.loop_start()
    while True:
        time.sleep(ASK_EVERY_S)
        receiver.ask_for_missing()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], int(sys.argv[2]))
    except KeyboardInterrupt:
        sys.exit(0)
