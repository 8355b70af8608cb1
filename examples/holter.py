"""A Holter study in Python: the figures, the episodes, a plot and a report.

python examples/holter.py [RECORDING] [--out FOLDER]

With no recording it makes ten minutes up, with atrial fibrillation in them. Each part between `# %%` lines is
a cell in editors that run notebooks.
"""

import argparse
from pathlib import Path

import pulsegate
from pulsegate.simulators.patient import VirtualPatient

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", nargs="?")
parser.add_argument("--out", type=Path, default=Path("holter"))
arguments, _ = parser.parse_known_args()

# %% A file needs only its name. Samples need their rate.
take = VirtualPatient("af", seed=1).take(600, 250)
if arguments.recording:
    result = pulsegate.analyze(arguments.recording)
else:
    result = pulsegate.analyze(take.ecg_mv, rate_hz=250, unit="mV")
print(result)

# %% The figures are a dict, and the tables are DataFrames.
print(result.summary)
print(result.episodes[["kind", "start_s", "end_s", "mean_rate_bpm"]])
print(result.beats.label.value_counts())

# %% How many of the true beats were found? For a PhysioNet record, give its annotations: compare("100.atr").
if not arguments.recording:
    print(result.compare(take.beat_times_s))

# %% A plot, and the report for a doctor.
arguments.out.mkdir(exist_ok=True)
result.plot().savefig(arguments.out / "plot.png")
result.report(arguments.out / "report.html")

# %% The same analysis, a second at a time, as the samples would come from a sensor.
stream = pulsegate.Stream(rate_hz=250, unit="mV")
for second, chunk in enumerate(take.ecg_mv.reshape(-1, 250), 1):
    for alarm in stream.push(chunk).alarms:
        print(f"{second} s: {alarm.reason}, {alarm.state}. The level is {stream.level}.")
print(f"AF burden: {stream.finish().summary.af_percent}%")
