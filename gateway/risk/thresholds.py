"""Every fixed number that decides a finding or a level.

Hold and clear times are in `protocol/reasons.py`, and what a person can set is in `limits.py`. A number
with no source named is this project's own choice, for the reason beside it.
"""

from typing import NamedTuple


class RateRule(NamedTuple):
    """High when so many beats in a row average beyond this rate, for this long."""

    bpm: float
    beats: int
    hold_s: float = 0
    spares_sinus: bool = False
    needs_block: bool = False


# Rhythm. "CinC" is the alarm definitions of the PhysioNet/Computing in Cardiology Challenge 2015. "JAMA" is a
# grading of telemetry alarms (JAMA Internal Medicine 2015; 175: 1416, table 2), which calls SVT or AF over
# 180, rates under 35 with symptoms, heart block and recurrent short VT important. A home has no nurse,
# so those are high here. What makes VT and VF is in `models/ecg/runs.py`, since training searches it.
ASYSTOLE_S = 4.0  # CinC.
PAUSE_S = 3.0  # Longer than a compensatory pause at any resting rate.
SLOW_BEATS, FAST_BEATS = 5, 17  # CinC.
SLOW_RULES = (
    RateRule(30, SLOW_BEATS),  # Under what a healthy sleeper reaches.
    RateRule(38, 9, hold_s=60),  # Near JAMA's 35. Healthy sleepers dip under it, but not for a minute.
    RateRule(40, SLOW_BEATS, needs_block=True),  # CinC's rate with JAMA's block.
)
FAST_RULES = (
    RateRule(220, FAST_BEATS),  # No adult's sinus node goes faster.
    RateRule(180, FAST_BEATS, hold_s=30, spares_sinus=True),  # JAMA's rate; 30 s is what "sustained" means.
    RateRule(140, 40, hold_s=300, spares_sinus=True),  # CinC's rate, for longer than a flight of stairs.
)
RECURRENT_RUNS, RECURRENT_BEATS, RECURRENT_SPAN_S = 3, 5, 300.0  # JAMA's recurrent VT, in CinC's five beats.
SVT_BEATS, SVT_BREAK_S = 5, 0.75  # As for VT. An interval this long ends a run.
SVT_JUMP, SVT_DRIFT = 0.75, 0.14  # Of the interval. Breathing changes a sinus rhythm's by less than the jump.
UNSEEN_SVT_BPM = 130  # Where its start was not seen, a slower SVT cannot be told from sinus tachycardia.
BLOCKED_P_FROM, BLOCKED_STEPS = 0.6, 2  # The network's score, and for how many steps in a row.
BLOCKED_INTERVAL_S = 0.9  # A shorter interval has no room for a P wave of its own.
AGONAL_BPM, ORGANISED_FOR_S = 45, 2.0  # Slower beats, or ones this soon after VT, are no sign of recovery.
ECTOPY_SPAN_S, MIN_ECTOPIC_BEATS = 60.0, 6  # So that one couplet among the first beats is not frequent.
AF_LAG_S = 4.0  # The network needs about this long to notice that AF has begun or ended.
AF_BEGINS, AF_GOES_ON = 0.15, 0.03  # Low, as the hold time removes false spells and a miss splits an episode.
AF_SUSPECT_S = 8.0  # A burst of noise or of early beats seldom looks like AF for longer.
RATE_SPAN_S = 5.0  # Long enough to even out breathing.

# The models' probabilities
POSSIBLE, LIKELY, SURE = 0.2, 0.5, 0.8
POSSIBLE_AF = 0.03  # A first window with more keeps the level from low. Chosen on the validation strips.
NAMED_WINDOWS = 3  # So that one odd window neither starts nor stops a hold of minutes.

# Pulse
STEADY_PULSES = 4  # A trembling hand can fake fewer good pulses in a row.
JUMP_SHARE = 0.12  # Of the interval before. Breathing seldom changes it by more.
JUMPS_COUNTED, IRREGULAR_FROM = 30, 0.45  # A pulse is irregular when this share of so many intervals jump.
CLEAR_BEATS = 6  # So many sure intervals in a row show the true rate, whatever the pulse says.
RATE_DISAGREEMENT = 0.2  # The log of pulse rate over ECG rate. One missed beat in 5 s stays under it.

# Signal. Each share is of the height of the QRS.
WARM_UP_S, LONGEST_WARM_UP_S = 5.9, 10.0  # Until the first window; and until it needs a better reason.
ASSUMED_QRS_MV = 0.5  # A low-voltage QRS. It stands in while a trace of known scale has stayed quiet.
QUIET_SHARE, LOUD_SHARE = 0.2, 0.6  # A quiet trace hides no beat, whatever the gain control makes of it.
TINY_SHARE, SMALL_SHARE = 0.17, 0.4  # In a silence, a sure beat and a doubted one under these may be P waves.
FAINT_SHARE = 0.04  # Under this it is one, whatever the network says: no change of posture takes so much.
SHRUNKEN_UNDER = 0.15  # With less sign of standstill than this, a tiny beat is a QRS that has shrunk.
STILL_STEPS, ABOVE_STILL = 20, 1.6  # After 8 s of standstill, a small beat must be so much above its P waves.
TINY_FOR_S = 300.0  # After this long, a lead may have been moved, and small beats count again.
STILL_SHARE, RAIL_SHARE = 0.015, 0.5  # An unflagged rail is this still, and this far from the beats' level.
OVERDUE_S = 1.5  # One interval at 40 a minute.
LOST_AFTER_S = 5.0  # Without a trusted interval or a visible silence. Longer than `ASYSTOLE_S`.
FAULT_STEPS, NOISE_STEPS, CLEAN_STEPS = 3, 5, 3  # So that one odd step changes no level.
NO_SIGNAL_AFTER_S = 300.0  # Long enough to wash, or to change the electrodes.
SIGNAL_REPAYS = 4  # A usable second makes up for so many lost ones: an alarm needs 80% of the time lost.
NEVER_READABLE_S = 45.0  # An arrest from the start may look like noise, so someone is told within a minute.
FIRST_LOW_BEATS = 2  # In a row. A strip of 10 s must be able to reach low.
SETTLED_BEATS, SETTLED_WITHIN_S = 10, 20.0  # Agonal complexes can pass for beats, but not so many in a row.
NEVER_A_SAMPLE_S = 15.0  # A watchdog restarts a daemon without samples long before five minutes have passed.

# Traces that no heart could make
COPY_S, COPY_SAMPLES = 1.2, 100  # Noise of one count repeats neither. With two beat intervals, under 4 s.
LONGEST_REPEAT_S = 25.0  # 8,192 samples at 360 Hz, which is more than a microcontroller holds.
HUM_S = 2.4  # Little more than the look-ahead, so hum is known before it can pass for VF.
MAINS_WITHIN_HZ = 0.6  # A board's resonator may be 1% off.
HUM_SHARE, HUM_EVEN_SHARE = 0.9, 0.004  # Of the power: in mains and its odd harmonics, and in the even ones.
CLIPPED_SHARE = 0.2  # Of a step's samples, at the rails. That gives hum even harmonics too.
FASTEST_HEART_HZ = 10.0  # Above the main frequency of VF.
FALSE_TRACE_S = 30.0  # Such a fault does not pass by itself, so `no_signal` need not wait 5 minutes.

# Readings and rules
MIN_SPO2_READINGS = 3  # The fewest whose median ignores one stray value.
SPO2_SEVERE_HOLD_S = 60.0  # While its limit is unset: a moving finger reads low.
SPO2_MARGIN_PERCENT = 1  # Leaving a band takes this much more than entering it, or the limit would flap.
STALE_S = 120.0  # After so long without inputs, or without running, what was being counted is forgotten.

# Episodes, alarms and the level
UNSEEN_EPISODE_S = 12.0  # An episode outlasts a burst of noise this long.
UNSEEN_AVERAGE_S = 10.0  # And an average rhythm's alarm, this long.
START_UP_S = 20.0  # Two windows, in which every source gets to see again before an inherited alarm lapses.
LONGEST_DOUBT_S = 45.0  # After an unknown, low waits for something suspect. Longer than AF's hold time.
