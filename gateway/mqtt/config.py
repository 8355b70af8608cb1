"""The `[mqtt]` section."""

from typing import Annotated

from msgspec import Meta

from pulsegate.gateway.protocol.broker import BrokerConfig


class MqttConfig(BrokerConfig, frozen=True, kw_only=True):
    messages_per_s: Annotated[float, Meta(ge=0, le=1e6)] = 300
    """The pace of a backlog; 0 for none. Mosquitto drops what a subscriber is 1,000 messages behind on."""
    home_assistant: bool = False
