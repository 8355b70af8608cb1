"""One ECG, written as the tools that people use write it."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

import numpy as np

from pulsegate.simulators.patient import VirtualPatient

RATE_HZ = 250
START = datetime.fromisoformat("2024-01-31T23:59:52")  # Every form with a clock passes midnight.


@cache
def ecg_counts(seed=1, seconds=20):
    return np.round(512 + 200 * VirtualPatient(seed=seed).take(seconds, RATE_HZ).ecg_mv).astype(int)


@cache
def pulse_counts(seed=1, seconds=20):
    return np.round(90_000 - 800 * VirtualPatient(seed=seed).take(seconds, RATE_HZ).ppg).astype(int)


def date_of(index):
    return START + timedelta(seconds=index / RATE_HZ)


def clock(index):
    return f"{date_of(index):%H:%M:%S.%f}"[:-3]


def comma(number):
    return str(number).replace(".", ",")


@dataclass(frozen=True)
class Form:
    """`row` gets a sample's index and count; `scale` is what the count is multiplied by in the file."""

    row: object
    head: str = ""
    needs_rate: bool = False
    scale: float = 1.0
    between: str = "\n"
    tail: str = "\n"

    def write(self, counts):
        return self.head + self.between.join(self.row(i, int(x)) for i, x in enumerate(counts)) + self.tail


def _watch(rate, unit, name="Name", lead="Lead,Lead I"):
    return (
        f'{name},Erika Example\nDate of Birth,"3 Mar 1951"\nRecorded Date,2024-01-31 12:00:00 +0100\n'
        f'Software Version,1.90\nDevice,"Watch6,1"\n{rate}\n\n\n{lead}\n{unit}\n\n'
    )


_OPENSIGNALS = {
    "00:11": {"sensor": ["EDA", "ECG"], "label": ["A1", "A2"], "column": ["nSeq", "I1", "A1", "A2"]}
    | {"sampling rate": RATE_HZ}
}
_BOOT = (
    "ets Jun  8 2016 00:22:57\nrst:0x1 (POWERON_RESET),boot:0x13\nload:0x3fff0018,len:4\nentry 0x400806b8\n"
)

FORMS = {
    "bare": Form(lambda i, x: f"{x}", needs_rate=True),
    "bare after a board's boot messages": Form(lambda i, x: f"{x}", _BOOT, needs_rate=True),
    "bare under a title": Form(lambda i, x: f"{x}", "ECG of Erika Example\n", needs_rate=True),
    "one line of spaces": Form(lambda i, x: f"{x}", between=" ", needs_rate=True),
    "one line of commas": Form(lambda i, x: f"{x}", between=",", tail=",", needs_rate=True),
    "one line of decimal commas": Form(lambda i, x: comma(x / 100), between=";", scale=0.01, needs_rate=True),
    "python list": Form(lambda i, x: f"{x}", "[", between=", ", tail="]", needs_rate=True),
    "python bytes": Form(lambda i, x: rf"b'{x}\r\n'", needs_rate=True),
    "python tuples": Form(lambda i, x: f"({4 * i + 900}, {x})"),
    "putty": Form(lambda i, x: f"{x}\r", "=~=~= PuTTY log 2024.01.31 23:59:52 =~=~=\n", needs_rate=True),
    "arduino monitor": Form(lambda i, x: f"{clock(i)} -> {x}"),
    "arduino monitor, two values": Form(lambda i, x: f"{clock(i)} -> {i % 3 + 70},{x}"),
    "arduino monitor, label": Form(lambda i, x: f"{clock(i)} -> AD8232 value: {x}"),
    "arduino plotter": Form(lambda i, x: f"Top:1023,ECG:{x},Bottom:0", needs_rate=True),
    "label in a cell": Form(lambda i, x: f"ECG,{x}" + "\nBPM,71" * (i % 200 == 7), needs_rate=True),
    "label, and other lines": Form(lambda i, x: f"ECG: {x}" + "\nBPM: 71" * (i % 50 == 7), needs_rate=True),
    "teleplot": Form(lambda i, x: f">bpm:{70 + i // 900}\n>ecg:{x}", needs_rate=True),
    "platformio": Form(lambda i, x: f"{clock(i)} > {x}"),
    "esp-idf": Form(lambda i, x: f"I ({300 + 4 * i}) ECG: {x}"),
    "tera term": Form(lambda i, x: f"[{date_of(i):%Y-%m-%d} {clock(i)}] {x}"),
    "coolterm": Form(lambda i, x: f"{date_of(i):%Y-%m-%d} {clock(i)}\t{x}"),
    "coolterm, whole seconds": Form(lambda i, x: f"{date_of(i):%H:%M:%S}\t{x}"),
    "date and time apart": Form(
        lambda i, x: f"{date_of(i):%d.%m.%Y};{comma(clock(i))};{x}", "Datum;Zeit;EKG\n"
    ),
    "american dates": Form(lambda i, x: f"{date_of(i):%m/%d/%Y %I:%M:%S.%f %p},{x}", "When,Value\n"),
    "excel without hours": Form(lambda i, x: f"{date_of(i):%M:%S.%f}"[:7] + f",{x}", "time,ecg\n"),
    "excel, german": Form(
        lambda i, x: comma(f"{i / 250};{x / 200}"), "sep=;\nZeit (s);EKG (mV)\n", scale=1 / 200
    ),
    "excel, quoted commas": Form(lambda i, x: comma(f'"{i / 250}","{x / 200}"'), "t,ecg\n", scale=1 / 200),
    "excel, thousands": Form(lambda i, x: f"{4 * i:,};{2 * x:,}".replace(",", "."), "ms;ecg\n", scale=2),
    "millis and colon": Form(lambda i, x: f"{4 * i + 1234}:{x}"),
    "value, then micros that wrap": Form(lambda i, x: f"{x} {(2**32 - 9**7 + 4000 * i) % 2**32}"),
    "unix time": Form(lambda i, x: f"{1.7e9 + i / 250:.6f}, {x}"),
    "numpy savetxt": Form(lambda i, x: f"{i / 250:.18e} {x:.18e}", "# time ecg\n"),
    "pandas series": Form(lambda i, x: f"{i},{x}.0", ",0\n", needs_rate=True),
    "pandas frame": Form(lambda i, x: f"{i},{i / 250},{x}", ",0,1\n"),
    "r write.csv": Form(lambda i, x: f'"{i + 1}",{i / 250},{x}', '"","time","ecg"\n'),
    "rate in a comment": Form(lambda i, x: f"{x}", "# notch filter 50 Hz\n# fs = 250\n"),
    "interval in the header": Form(lambda i, x: f"{x}", "4 msec/sample\n1 channels\nECG\n"),
    "apple watch": Form(
        lambda i, x: f"{x * 1.237:.3f}", _watch("Sample Rate,250 hertz", "Unit,µV"), scale=1.237
    ),
    "apple watch, german": Form(
        lambda i, x: comma(f"{(x - 512) * 1.237:g}"),
        _watch("Messrate,250,000 Hertz", "Einheit,µV", lead="Ableitung,Ableitung I"),
        scale=1.237,
    ),
    "apple watch, french": Form(
        lambda i, x: comma(f'"{(x - 512) * 1.237:g}"'),
        _watch(
            'Fréquence d\u2019échantillonnage,"250,0\u00a0hertz"',
            "Unité,µV",
            "Nom",
            "Dérivation,Dérivation I",
        ),
        scale=1.237,
    ),
    "apple watch, japanese": Form(
        lambda i, x: f"{x}", _watch("サンプルレート,250ヘルツ", "単位,µV", "名前", "リード,リードI")
    ),
    "key and value above two columns": Form(
        lambda i, x: f"{4 * i},{x}", "Sample rate,250.000 Hz\nName,Erika Example\n\n"
    ),
    "list in a cell, with its rate": Form(
        lambda i, x: f"{x}",
        'date,type,frequency,duration,signal\n2024-01-31 12:00:00,ecg,250,20,"[',
        between=",",
        tail=']"\n',
    ),
    "list in a cell, spaced": Form(
        lambda i, x: f"{x}",
        "reading_id,heart_rate,waveform_samples\nab12,71,[ ",
        between="  ",
        tail="]\n",
        needs_rate=True,
    ),
    "json lines": Form(lambda i, x: json.dumps({"t": 4 * i, "ecg": x})),
    "polar": Form(
        lambda i, x: (
            f"{date_of(i).isoformat(timespec='milliseconds')};{599616164219024747 + 4_000_000 * i};{x}"
        ),
        "Phone timestamp;sensor timestamp [ns];ecg [uV]\n",
    ),
    "rows that grow at a beat": Form(
        lambda i, x: f"{1706745592 * 10**9 + 4_000_000 * i},{x}" + ",71,845" * (i % 211 == 5),
        "time,ecg,hr,rr,marker\n",
    ),
    "opensignals": Form(
        lambda i, x: f"{i % 16}\t1\t{300 + i % 7}\t{x}\t",
        f"# OpenSignals Text File Format\n# {json.dumps(_OPENSIGNALS)}\n# EndOfHeader\n",
    ),
    "physionet csv": Form(
        lambda i, x: f"'0:{i / 250:06.3f}',{-x / 200},{x / 200}",
        "'Elapsed time','V5','MLII'\n'hh:mm:ss.mmm','mV','mV'\n",
        scale=1 / 200,
    ),
    "physionet csv with dates": Form(
        lambda i, x: f"'[{clock(i)} {date_of(i):%d/%m/%Y}]',{x}",
        "'Time and date','II'\n'hh:mm:ss.mmm dd/mm/yyyy','mV'\n",
    ),
    "physionet sample numbers": Form(lambda i, x: f"{i},{x}", "'sample interval','MLII'\n'0.004 sec','mV'\n"),
    "rdsamp": Form(
        lambda i, x: f"{i / 250:15.3f}\t{x:7}", "   Elapsed time\t   MLII\n      (seconds)\t   (mV)\n"
    ),
    "ten values a row": Form(
        lambda i, x: f"{x}" + ("\n" if i % 10 == 9 else ","), between="", needs_rate=True
    ),
    "packets in columns": Form(lambda i, x: f"\n{1.7e9 + i / 250:.3f}" * (i % 20 == 0) + f",{x}", between=""),
    "raw wave called heart rate": Form(lambda i, x: f"{4 * i},{x}", "Time,Heart Rate\n"),
    "milliseconds called seconds": Form(lambda i, x: f"{4 * i},{x}", "Time (s),ECG\n"),
    "sample numbers called time": Form(lambda i, x: f"{i},{x}", "Time,ECG\n", needs_rate=True),
    "spreadsheet days": Form(lambda i, x: f"{45322.5 + i / 250 / 86400:.10f},{x}", "Time,ECG\n"),
    "pandas time spans": Form(lambda i, x: f"0 days 00:00:{i / 250:09.6f},{x}", "time,ecg\n"),
    "json with its rate": Form(
        lambda i, x: f"{x}", '{"samplingFrequencyHz": "250", "waveform": [', between=",", tail="]}"
    ),
    "python logging": Form(lambda i, x: f"{date_of(i):%Y-%m-%d} {comma(clock(i))} INFO {x}"),
    "two sensors in turn": Form(lambda i, x: f"{i / 250} 0 {x}\n{i / 250 + 0.001:.3f} 1 {3000 + i % 5}"),
    "long table": Form(lambda i, x: f"{4 * i},ecg,{x}\n{4 * i},temp,3000", "time,sensor,value\n"),
    "faster signal beside it": Form(
        lambda i, x: f"{4 * i},{x},{i % 9}\n{4 * i + 2},,{i % 7}", "ms,ecg,accel\n"
    ),
    "with a device's address": Form(lambda i, x: f"A0:9E:1A:22,{4 * i},{x}", "device,timestamp,sample\n"),
}
