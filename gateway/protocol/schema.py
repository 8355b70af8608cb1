"""What other languages need of the protocol: a JSON Schema for each message, and the decoder's reasons.

`python -m pulsegate.gateway.protocol.schema docs/schemas deploy/lorawan/decoder.js` writes them.
"""

import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import msgspec

from pulsegate.gateway.protocol.commands import OpenCommand
from pulsegate.gateway.protocol.lora_frame import REASONS, LoraReport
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


def with_reasons(decoder: str) -> str:
    """The LoRaWAN decoder's source, with its list of reasons made from the table."""
    names = ", ".join(json.dumps(REASONS.get(code, "other")) for code in range(max(REASONS) + 1))
    lines = textwrap.indent(textwrap.fill(names, 100), "  ")
    return re.sub(r"(?s)var REASONS = \[.*?\];", f"var REASONS = [\n{lines}\n];", decoder)


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
    for path in map(Path, sys.argv[2:]):
        path.write_text(with_reasons(path.read_text()))
