"""Library messages name arguments as Python does. The command's user is shown flags instead."""

import re

ARGUMENT = re.compile(r"`(\w+)=(?:True)?`")
_NAMED_OTHERWISE = {
    "allow_absent_columns": "allow-absent",
    "rate_hz": "rate",
    "replace": "force",
    "site_count": "sites",
}


def with_flags(message: str) -> str:
    return ARGUMENT.sub(
        lambda match: "--" + _NAMED_OTHERWISE.get(match[1], match[1].replace("_", "-")), message
    )
