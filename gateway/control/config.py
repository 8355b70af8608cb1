"""The `[control]` section."""

from pulsegate.common.settings import Settings
from pulsegate.gateway.protocol.signing import parse_public_key


class ControlConfig(Settings, frozen=True):
    hub_key: str | None = None
    """The hub's public key. Without one, the device only resends and streams on request."""

    def __post_init__(self) -> None:
        if self.hub_key is not None:
            parse_public_key(self.hub_key)
