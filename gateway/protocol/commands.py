"""What a receiver can ask of a device, on its `command` topic."""

from typing import Annotated

from msgspec import Meta, Struct

Seq = Annotated[int, Meta(ge=1, le=2**53)]


class _Command(Struct, frozen=True, kw_only=True, tag_field="command", forbid_unknown_fields=True):
    pass


class Resend(_Command, frozen=True, tag="resend"):
    """Send these journalled messages again, both ends included."""

    stream: str
    first_seq: Seq
    last_seq: Seq


class Acknowledge(_Command, frozen=True, tag="acknowledge"):
    """A person has seen this alarm."""

    alarm_id: str


class StreamLive(_Command, frozen=True, tag="live"):
    """Publish the ECG on `live` for a while."""

    seconds: Annotated[int, Meta(ge=1, le=600)] = 60


Command = Resend | Acknowledge | StreamLive
