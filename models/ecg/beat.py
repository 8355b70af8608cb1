"""One beat, as the rhythm rules see it."""

from msgspec import Struct


class EcgBeat(Struct, frozen=True, gc=False):
    time_s: float
    beat_class: int
    trusted: bool
    interval_s: float
    """From the beat before; NaN unless both are trusted and nothing is missing between them."""
    height: float
    v_probability: float
    af_probability: float
    like_last: float
    """The correlation of its shape with that of the beat before."""
    is_usual: bool = False
    """It has the shape of this person's normal beats, however wide those are."""
