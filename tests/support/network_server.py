"""An emulated LoRaWAN network that speaks MQTT as The Things Stack or ChirpStack does: at QoS 0."""

import base64
import json
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

from pulsegate.gateway.protocol.connection import Connection, Listener
from pulsegate.simulators.radios.lorawan import Network
from pulsegate.simulators.radios.rak3172 import EmulatedRak3172
from tests.support.lora import DEV_EUI, KEY
from tests.support.mosquitto import wait_until

TOPICS = {
    "things": ("v3/pilot@ttn/devices/kit-7/up", "v3/pilot@ttn/devices/kit-7/down/push"),
    "chirpstack": tuple(
        f"application/1/device/{DEV_EUI.lower()}/{end}" for end in ("event/up", "command/down")
    ),
}


def uplink_message(server, frame, port=2):
    """ChirpStack's `time` is that of a radio gateway whose clock was never set."""
    data = base64.b64encode(frame).decode()
    if server == "things":
        ids, message = {"device_id": "kit-7", "dev_eui": DEV_EUI}, {"f_port": port, "frm_payload": data}
        body = {
            "end_device_ids": ids,
            "received_at": datetime.now(UTC).isoformat(),
            "uplink_message": message,
        }
    else:
        body = {
            "deviceInfo": {"devEui": DEV_EUI.lower()},
            "time": "2012-01-01T00:00:00Z",
            "fPort": port,
            "data": data,
        }
    return TOPICS[server][0], json.dumps(body).encode()


class _Integration(Listener):
    def __init__(self, network):
        self._network = network

    def on_message(self, message):
        body = json.loads(message.payload)
        for each in body.get("downlinks", [body]):
            port, data = each.get("f_port") or each["fPort"], each.get("frm_payload") or each["data"]
            self._network.downlinks.append((port, base64.b64decode(data)))


@contextmanager
def network_server(broker, server="things"):
    """Yields the modem, whose `network` publishes at this broker."""
    network = Network(bytes.fromhex(DEV_EUI), KEY)
    name, downlinks = f"network-{uuid.uuid4().hex}", [TOPICS[server][1]]
    with (
        Connection(broker, name, _Integration(network), subscriptions=downlinks) as connection,
        EmulatedRak3172(network) as modem,
    ):
        wait_until(connection.connected.is_set)
        network.on_uplink = lambda up: connection.publish(*uplink_message(server, up.payload, up.port), qos=0)
        yield modem
