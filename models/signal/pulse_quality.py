"""Rates how surely each detected upstroke is a heartbeat.

Regularity proves nothing: flicker is regular and atrial fibrillation is not. Shape does. A pulse is smooth,
resembles the pulses before it, and is lopsided. Noise, hum, flicker and tremor look much the same
backwards or upside down, and fail the last test.

Once a run of pulses has proved that a finger is there, less is asked for a while of pulses that go on in the
same shape, size and pace. So a jolt costs only the pulses that it spoils.
"""

import math
from collections import deque
from collections.abc import Iterable

from pulsegate.models.signal.pulse_shape import Shape

GOOD_QUALITY = 0.5
PEERS = 4
"""Enough earlier pulses to hold two of each kind in bigeminy."""
CONTEXT = 9
"""How many pulses, this one included, vouch for the signal."""
FAINT_SHARE = 0.15
"""What was this much weaker came before the finger did, and says nothing about the pulse."""
PROVING_RUN = 4

# In samples at 50 Hz.
MOST_MISSING = 3
PROOF_LASTS = 1500

# Each mark is 0.5 at the first value, and rises by 1 over the second. The lowest mark counts.
LIKENESS, ROUGHNESS, ASYMMETRY = (0.85, 0.2), (1.4, -1.2), (0.1, 0.4)
USUAL_LIKENESS, USUAL_ASYMMETRY, USUAL_FALL, USUAL_LENGTH = (0.88, 0.16), (0.19, 0.26), (0.15, 0.3), (11.5, 3)
FAMILIAR_LIKENESS, FAMILIAR_PACE = (0.75, 0.5), (0.25, -0.5)
CHANCE = 0.8
"""How much of its standing a single pulse may owe to chance."""


class PulseJudge:
    def __init__(self, optical: bool) -> None:
        self._optical = optical
        self._peers: deque[Shape] = deque(maxlen=PEERS)
        self._standings: deque[float] = deque(maxlen=CONTEXT)
        self._proven: list[Shape] = []
        self._run = 0

    def rate(self, shape: Shape) -> float:
        """From 0 to 1."""
        peers = self._peers
        while peers and peers[0].size < FAINT_SHARE * shape.size:
            peers.popleft()
            self._standings.clear()
        if peers and shape.sign != peers[-1].sign:  # Only a symmetric wave flips its polarity.
            peers.clear()
            self._standings.append(0)
        quality = self._by_itself(shape) if len(peers) > 1 else 0.0
        peers.append(shape)
        self._run = self._run + 1 if quality >= GOOD_QUALITY else 0
        if self._run >= PROVING_RUN:
            self._proven = list(peers)
        elif quality < GOOD_QUALITY and self._proven and shape.peak - self._proven[-1].peak < PROOF_LASTS:
            quality = max(quality, self._as_familiar(shape))
        # Sizes that are worlds apart can give NaN, which counts as 0.
        return min(quality, 1.0) if quality > 0 and shape.missing <= MOST_MISSING else 0.0

    def _by_itself(self, shape: Shape) -> float:
        likeness = _likenesses(shape, self._peers)[-2]
        asymmetry = _asymmetry(shape, likeness) if self._optical else math.inf
        self._standings.append(
            min(
                _mark(likeness, USUAL_LIKENESS),
                _mark(asymmetry, USUAL_ASYMMETRY),
                _mark(shape.fall, USUAL_FALL),
                _mark(shape.length, USUAL_LENGTH),
            )
        )
        count = len(self._standings)
        usual = sorted(self._standings)[(count - 1) // 3] - CHANCE / count**2
        return min(
            usual, _mark(likeness, LIKENESS), _mark(shape.roughness, ROUGHNESS), _mark(asymmetry, ASYMMETRY)
        )

    def _as_familiar(self, shape: Shape) -> float:
        likeness = _likenesses(shape, self._proven)[-1]
        pace = min(abs(math.log(shape.length / proven.length)) for proven in self._proven)
        return min(
            _mark(likeness, FAMILIAR_LIKENESS), _mark(pace, FAMILIAR_PACE), _mark(shape.roughness, ROUGHNESS)
        )


def _mark(value: float, scale: tuple[float, float]) -> float:
    return GOOD_QUALITY + (value - scale[0]) / scale[1]


def _likenesses(shape: Shape, peers: Iterable[Shape]) -> list[float]:
    """The correlation with each peer, less a little for a difference in size. The best comes last."""
    likenesses = []
    outline, size = shape.outline, shape.size
    for peer in peers:
        apart, ratio = math.dist(outline, peer.outline) / size, peer.size / size
        mismatch = (1 - ratio) / (1 + ratio)
        likenesses.append((1 + ratio * ratio - apart * apart) / (2 * ratio) - 0.4 * mismatch * mismatch)
    likenesses.sort()
    return likenesses


def _asymmetry(shape: Shape, likeness: float) -> float:
    """A steep rise and a slow fall, or else a narrow top over a wide trough, or a little of both."""
    # A fast pulse has little time to fall in, so less is asked of it.
    steep = shape.slope_skew / _between(0.35 + (shape.length - 14) / 12, 0.35, 1.35)
    # Wide vessels, and boards that filter hard, give a spike that falls as fast as it rises. A blinking
    # lamp's spikes have sharp edges. Slow flicker looks spiky here, because the drift is taken out.
    spike = abs(shape.wave_skew)
    of_flicker = _between(0.38 + (shape.length - 38) / 110, 0.38, 0.9)
    # A filter that rings even makes the fall the steeper. That counts only in a shape that is very steady.
    steadiness = _between((likeness - 0.95) / 0.03, 0, 1)
    lopsided = math.hypot(spike, steadiness * shape.slope_skew) + 0.08 * steadiness
    edges = 3 * _between(shape.roughness - 0.7, 0, 1)
    return max(steep + _between(spike - edges - 0.35, 0, 0.15), 2 * (lopsided - edges - of_flicker))


def _between(value: float, lowest: float, highest: float) -> float:
    return lowest if value < lowest else highest if value > highest else value
