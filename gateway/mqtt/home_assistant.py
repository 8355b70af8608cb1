"""Makes the device appear in Home Assistant.

Its entities read a topic that holds only the present: on `risk`, a backlog would show old levels.
"""

from collections.abc import Sequence

import msgspec

from pulsegate.gateway.protocol.connection import Connection
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Body, Risk, Vitals
from pulsegate.gateway.protocol.reasons import describe
from pulsegate.gateway.protocol.status import Status
from pulsegate.gateway.protocol.topics import topic_for

BIRTH_TOPIC = "homeassistant/status"
LEAF = "home_assistant"
MAX_STATE_CHARACTERS = 255
MEASUREMENTS = {
    "heart_rate_bpm": ("Heart rate", "bpm"),
    "pulse_rate_bpm": ("Pulse", "bpm"),
    "spo2_percent": ("SpO2 (uncalibrated)", "%"),
    "systolic_mmhg": ("Systolic pressure", "mmHg"),
    "diastolic_mmhg": ("Diastolic pressure", "mmHg"),
}


class HomeAssistant:
    def __init__(self, device: str, connection: Connection) -> None:
        self._device = device
        self._connection = connection
        self._state: dict[str, str | float | None] = dict.fromkeys(["risk", "reasons", *MEASUREMENTS])

    def announce(self) -> None:
        # Its ids allow no dot. Underscores are doubled so that `a.b` and `a_b` stay two devices.
        identifier = "pulsegate_" + self._device.replace("_", "__").replace(".", "_-")
        entities: dict[str, dict[str, object]] = {
            "risk": {"name": "Heart risk", "device_class": "enum", "options": ["low", "average", "high"]},
            "reasons": {"name": "Reasons"},
        }
        for key, (name, unit) in MEASUREMENTS.items():
            entities[key] = {"name": name, "unit_of_measurement": unit, "state_class": "measurement"}
        for key, entity in entities.items():
            entity["platform"] = "sensor"
            entity["unique_id"] = f"{identifier}_{key}"
            entity["value_template"] = f"{{{{ value_json.{key} }}}}"
            entity["expire_after"] = RISK_VALID_S
        discovery = {
            "device": {"identifiers": [identifier], "name": self._device, "model": "pulsegate"},
            "origin": {"name": "pulsegate"},
            "state_topic": topic_for(self._device, LEAF),
            "availability_topic": topic_for(self._device, Status.topic),
            "availability_template": "{{ value_json.state }}",
            "components": entities,
        }
        topic = f"homeassistant/device/{identifier}/config"
        self._connection.publish(topic, msgspec.json.encode(discovery), retain=True)

    def show(self, bodies: Sequence[Body]) -> None:
        for body in bodies:
            if isinstance(body, Risk):
                self._state["risk"] = None if body.level is None else body.label  # It shows null as unknown.
                reasons = "; ".join(map(describe, body.reasons)) or "Nothing unusual"
                self._state["reasons"] = reasons[:MAX_STATE_CHARACTERS]
            elif isinstance(body, Vitals):
                self._state |= {key: getattr(body, key) for key in MEASUREMENTS}
        self._connection.publish(topic_for(self._device, LEAF), msgspec.json.encode(self._state), qos=0)
