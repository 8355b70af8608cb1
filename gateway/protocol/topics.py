"""Topic names: `pulsegate/v1/{device}/{leaf}`."""

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.messages import DeviceId

PREFIX = "pulsegate/v1"
COMMAND = "command"
HOME_ASSISTANT = "home_assistant"
HOME_ASSISTANT_BIRTH = "homeassistant/status"


def topic_for(device: str, leaf: str) -> str:
    """A topic, or a filter where `device` or `leaf` is the wildcard `+`."""
    return f"{PREFIX}/{device}/{leaf}"


def home_assistant_id(device: str) -> str:
    """Its ids allow no dot. Underscores are doubled so that `a.b` and `a_b` stay two devices."""
    return "pulsegate_" + device.replace("_", "__").replace(".", "_-")


def discovery_topic(device: str) -> str:
    return f"homeassistant/device/{home_assistant_id(device)}/config"


def split_topic(topic: str) -> tuple[str, str] | None:
    """The device and the leaf; None for a topic that is not pulsegate's."""
    prefix, *rest = topic.rsplit("/", 2)
    if prefix != PREFIX or len(rest) != 2 or not is_device_id(rest[0]):
        return None
    return rest[0], rest[1]


def is_device_id(text: str) -> bool:
    try:
        msgspec.convert(text, DeviceId)
    except msgspec.ValidationError:
        return False
    return not text.endswith("\n")  # The pattern's `$` lets one through.


def check_device_id(text: str) -> None:
    if not is_device_id(text):
        raise InputError(
            f"bad device name {text!r}. Use up to 64 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit, like bed-1"
        )
