"""Makes the device appear in Home Assistant.

Its entities read a topic that holds only the present: on `risk`, a backlog would show old levels.
"""

from collections.abc import Sequence

import msgspec

from pulsegate.gateway.protocol.connection import Connection
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Body, Risk, Vitals
from pulsegate.gateway.protocol.reasons import describe
from pulsegate.gateway.protocol.status import Status
from pulsegate.gateway.protocol.topics import HOME_ASSISTANT, discovery_topic, home_assistant_id, topic_for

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
        identifier = home_assistant_id(self._device)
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
            "state_topic": topic_for(self._device, HOME_ASSISTANT),
            "availability_topic": topic_for(self._device, Status.topic),
            "availability_template": "{{ value_json.state }}",
            "components": entities,
        }
        self._connection.publish(discovery_topic(self._device), msgspec.json.encode(discovery), retain=True)

    def show(self, bodies: Sequence[Body]) -> None:
        for body in bodies:
            if isinstance(body, Risk):
                self._state["risk"] = None if body.level is None else body.label  # It shows null as unknown.
                reasons = "; ".join(map(describe, body.reasons)) or "Nothing unusual"
                self._state["reasons"] = reasons[:MAX_STATE_CHARACTERS]
            elif isinstance(body, Vitals):
                self._state |= {key: getattr(body, key) for key in MEASUREMENTS}
        self._connection.publish(
            topic_for(self._device, HOME_ASSISTANT), msgspec.json.encode(self._state), qos=0
        )
