"""What makes one virtual person look unlike the next, and the shapes of that person's beats."""

import math
from dataclasses import dataclass
from random import Random

from pulsegate.simulators.waves import Wave


@dataclass(frozen=True, slots=True)
class Traits:
    """Heights are fractions of the R wave. Change one with `dataclasses.replace`."""

    r_mv: float
    p_ratio: float
    q_ratio: float
    s_ratio: float
    t_ratio: float
    u_ratio: float
    st_mv: float
    """The ST level, above or below the baseline."""
    qrs_s: float
    pr_s: float
    qtc_s: float
    t_width_s: float
    ventricular_ratio: float
    """The main deflection of a ventricular beat; negative where it points down."""
    ventricular_qrs_s: float
    ventricular_notch: float
    coupling: float
    """How early a premature beat comes, as a fraction of the beat interval."""
    f_wave_mv: float
    breaths_per_min: float
    variability: float
    """How far breathing swings the beat interval, as a fraction of it."""
    wander_mv: float
    noise_mv: float
    pulse_arrival_s: float
    """From the R wave to the foot of the pulse."""
    dicrotic_ratio: float

    @classmethod
    def from_seed(cls, seed: int) -> "Traits":
        """A healthy adult as limb or chest electrodes would show them."""
        random = Random(f"traits {seed}")
        between = random.uniform
        return cls(
            r_mv=between(0.75, 1.25),
            p_ratio=between(0.08, 0.16),
            q_ratio=between(0.02, 0.13),
            s_ratio=between(0.08, 0.38),
            t_ratio=between(0.17, 0.36),
            u_ratio=between(0.0, 0.03),
            st_mv=0.0,
            qrs_s=between(0.076, 0.100),
            pr_s=between(0.135, 0.19),
            qtc_s=between(0.38, 0.43),
            t_width_s=between(0.045, 0.06),
            ventricular_ratio=between(1.1, 1.6) * random.choice((1, -1)),
            ventricular_qrs_s=between(0.14, 0.18),
            ventricular_notch=between(0.15, 0.45),
            coupling=between(0.56, 0.68),
            f_wave_mv=between(0.04, 0.09),
            breaths_per_min=between(12, 17),
            variability=between(0.015, 0.035),
            wander_mv=between(0.02, 0.07),
            noise_mv=between(0.004, 0.011),
            pulse_arrival_s=between(0.19, 0.26),
            dicrotic_ratio=between(0.25, 0.42),
        )

    def breath(self, time_s: float) -> float:
        """The depth of breathing from -1 to 1, at a slowly drifting pace."""
        return math.sin(math.tau * self.breaths_per_min / 60 * time_s + 1.5 * math.sin(0.11 * time_s))

    def p_wave(self, r_s: float, interval_s: float, ectopic: bool) -> list[Wave]:
        """Two humps, one for each atrium. An ectopic focus is nearer the node and turns them over."""
        pace = min(1.0, (interval_s / 0.8) ** 0.3)
        middle_s = r_s - self.pr_s * pace * (0.8 if ectopic else 0.97)
        height_mv = self.p_ratio * self.r_mv * (-0.5 if ectopic else 0.7)
        return [
            (middle_s - 0.015, height_mv * 0.9, 0.017, 0.018),
            (middle_s + 0.015, height_mv, 0.018, 0.015),
        ]

    def narrow_complex(self, r_s: float, interval_s: float, r_mv: float) -> list[Wave]:
        """Q, R, S, the ST segment, T and U. QT follows the cube root of the interval (Fridericia)."""
        qrs_s, pace = self.qrs_s, min(interval_s, 1.7) ** (1 / 3)
        qt_s = min(self.qtc_s * pace, 0.85 * interval_s)
        rise_s = self.t_width_s * qt_s / self.qtc_s
        fall_s = 0.62 * rise_s
        t_s = r_s - qrs_s / 2 + qt_s - 2 * fall_s
        return [
            (r_s - 0.29 * qrs_s, -self.q_ratio * r_mv, 0.08 * qrs_s, 0.07 * qrs_s),
            (r_s, r_mv, 0.118 * qrs_s, 0.10 * qrs_s),
            (r_s + 0.27 * qrs_s, -self.s_ratio * r_mv, 0.08 * qrs_s, 0.13 * qrs_s),
            (r_s + 0.75 * qrs_s, self.st_mv, 0.3 * qrs_s, 0.27 * qt_s),
            (t_s, self.t_ratio * r_mv, rise_s, fall_s),
            (t_s + 0.17 * pace, self.u_ratio * r_mv, 0.03, 0.045),
        ]

    def wide_complex(self, r_s: float, interval_s: float, r_mv: float) -> list[Wave]:
        """A slurred, notched QRS that runs straight into a T wave of the other sign."""
        qrs_s, height_mv = self.ventricular_qrs_s, self.ventricular_ratio * r_mv
        t_after_s = min(0.27, 0.53 * interval_s)
        t_share = 0.42 if interval_s > 0.5 else 0.6
        return [
            (r_s - 0.36 * qrs_s, -0.08 * height_mv, 0.08 * qrs_s, 0.08 * qrs_s),
            (r_s, 0.9 * height_mv, 0.16 * qrs_s, 0.15 * qrs_s),
            (r_s + 0.23 * qrs_s, self.ventricular_notch * height_mv, 0.11 * qrs_s, 0.10 * qrs_s),
            (r_s + t_after_s, -t_share * height_mv, 0.30 * t_after_s, 0.19 * t_after_s),
        ]

    def pulse_waves(self, r_s: float, interval_s: float, height: float) -> list[Wave]:
        """The forward wave, its reflection and the slow run-off."""
        pace = min(1.1, math.sqrt(interval_s / 0.85))
        peak_s = r_s + self.pulse_arrival_s + 0.11 * pace
        return [
            (peak_s, 0.9 * height, 0.05 * pace, 0.095 * pace),
            (peak_s + 0.27 * pace, self.dicrotic_ratio * height, 0.07 * pace, 0.13 * pace),
            (peak_s + 0.1 * pace, 0.14 * height, 0.08 * pace, 0.35 * pace),
        ]
