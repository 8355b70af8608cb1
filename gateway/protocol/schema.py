"""A JSON Schema for each message, made from its type.

`python -m pulsegate.gateway.protocol.schema FOLDER` writes them.
"""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from pulsegate.gateway.protocol.commands import OpenCommand
from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC, Envelope
from pulsegate.gateway.protocol.signing import Order
from pulsegate.gateway.protocol.status import Dropped, Live, Status
from pulsegate.gateway.protocol.topics import COMMAND

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schemas() -> dict[str, dict[str, Any]]:
    """By the last part of the topic. `order` is what a signed command holds."""
    parts: dict[str, tuple[Any, ...]] = {leaf: (Envelope, body) for leaf, body in BODY_BY_TOPIC.items()}
    parts |= {kind.topic: (kind,) for kind in (Status, Dropped, Live, LoraReport)}
    parts |= {COMMAND: (OpenCommand,), "order": (Order,)}
    found = {}
    for name, kinds in parts.items():
        references, definitions = msgspec.json.schema_components(kinds)
        found[name] = {"$schema": DIALECT, "title": name, "allOf": list(references), "$defs": definitions}
    return found


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
