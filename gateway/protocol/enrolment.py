"""The file by which a hub tells a device whom it is enrolled for."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct


class Enrolment(Struct, frozen=True, kw_only=True):
    """It lies beside the config, not in it, because every release must accept a config that a hub writes."""

    file_name: ClassVar[str] = "enrolment.json"

    version: Literal[1] = 1
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$")]
    """The same for as long as the hub keeps this person's history."""
    follows_deletion: bool = False
    """The hub has erased the last person of this name."""
