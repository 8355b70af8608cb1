"""Every fixed number that decides a finding or a level.

Hold and clear times are in `protocol/reasons.py`, and what a person can set is in `limits.py`. A number
with no source named is this project's own choice, for the reason beside it.
"""

# Rhythm. "CinC" is the alarm definitions of the PhysioNet/Computing in Cardiology Challenge 2015.
ASYSTOLE_S = 4.0  # CinC.
PAUSE_S = 3.0  # Longer than a compensatory pause at any resting rate.
SLOW_BEATS, FAST_BEATS = 5, 17  # CinC.
VT_BEATS, VT_BPM = 5, 100  # CinC.
VT_EACH, VT_MEAN = 0.25, 0.8  # How likely ventricular each beat of a run must be, and all on average.
VF_ON, VF_OFF = 0.6, 0.2  # The network's mean VT and VF score that starts it, and the score that ends it.
VF_STEPS, VF_STEPS_WITH_BEATS = 5, 9  # With clear beats it must last longer, or a run of four would do.
ECTOPY_SPAN_S, MIN_ECTOPIC_BEATS = 60.0, 6  # So that one couplet among the first beats is not frequent.
AF_LAG_S = 4.0  # The network needs about this long to notice that AF has begun or ended.
RATE_SPAN_S = 5.0  # Long enough to even out breathing.
WINDOW_AVERAGE_FROM, WINDOW_HIGH_FROM = 0.8, 0.95  # The window model overrules low only when it is sure.

# Pulse
STEADY_PULSES = 4  # A trembling hand can fake fewer good pulses in a row.
JUMP_SHARE = 0.12  # Of the interval before. Breathing seldom changes it by more.
JUMPS_COUNTED, IRREGULAR_FROM = 30, 0.45  # A pulse is irregular when this share of so many intervals jump.
RATE_DISAGREEMENT = 0.2  # The log of pulse rate over ECG rate. One missed beat in 5 s stays under it.

# Signal. Each share is of the height of the QRS.
WARM_UP_S, LONGEST_WARM_UP_S = 5.9, 10.0  # Until the first window; and until it needs a better reason.
ASSUMED_QRS_MV = 0.5  # A low-voltage QRS. It stands in while a trace of known scale has stayed quiet.
QUIET_SHARE, LOUD_SHARE = 0.2, 0.6  # A quiet trace hides no beat, whatever the gain control makes of it.
TINY_SHARE, SMALL_SHARE = 0.17, 0.4  # In a silence, a sure beat and a doubted one under these are P waves.
TINY_FOR_S = 300.0  # After this long, a lead may have been moved, and small beats count again.
STILL_SHARE, RAIL_SHARE = 0.015, 0.5  # An unflagged rail is this still, and this far from the beats' level.
OVERDUE_S = 1.5  # One interval at 40 a minute.
LOST_AFTER_S = 5.0  # Without a trusted interval or a visible silence. Longer than `ASYSTOLE_S`.
FAULT_STEPS, NOISE_STEPS, CLEAN_STEPS = 3, 5, 3  # So that one odd step changes no level.
NO_SIGNAL_AFTER_S = 300.0  # Long enough to wash, or to change the electrodes.
SIGNAL_REPAYS = 4  # A usable second makes up for so many lost ones: an alarm needs 80% of the time lost.
NEVER_A_SAMPLE_S = 15.0  # A watchdog restarts a daemon without samples long before five minutes have passed.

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
