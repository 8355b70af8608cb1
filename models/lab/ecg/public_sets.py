"""Finds each public set's records and labels, in the folders in which PhysioNet publishes them."""

import ast
import csv
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from pulsegate.common.errors import InputError

T = TypeVar("T")
MOST_UNREADABLE_SHARE = 0.01
PTB_XL_TABLE = "ptbxl_database.csv"
_SEE = "docs/lab/models.md lists the data that training needs"

log = logging.getLogger(__name__)


class PublicSet(NamedTuple):
    folders: str
    """Beside its own name: PhysioNet's short names, and how the folders of its zip files begin."""
    records: str
    """The names of the records that are used."""


SETS = {
    # Not the x_ records, which are more of the same people.
    "mitdb": PublicSet("mit-bih-arrhythmia-database-*", r"\d{3}"),
    "svdb": PublicSet("mit-bih-supraventricular-*", r"\d{3}"),
    # Not the excerpts of mitdb, svdb and nsrdb, among which are test people.
    "qtdb": PublicSet("qt-database-*", r"sel(\d\d|3\d\d|e\d{4}|1[45]\d{3}|17152)"),
    "cinc2017": PublicSet("challenge-2017 training2017 af-classification-from-a-short-*", r"A\d{5}"),
    # Not INCART and PTB, whose people have several records each, and no number.
    "cinc2021": PublicSet(
        "challenge-2021 will-two-do-* ptb-xl* ecg-arrhythmia a-large-scale-12-lead-*",
        r"[AQ]\d{4}|(E|HR|JS)\d{5}|\d{5}_[hl]r",
    ),
    # Not the continuations, some of which are AF, nor the challenge's test set, whose people are unknown.
    "afpdb": PublicSet("paf-prediction-*", r"[np]\d\d"),
    "aftdb": PublicSet("af-termination-*", r"[abnst]\d\d"),
    # Not the ECGs to which the noise was added.
    "noise": PublicSet("nstdb mit-bih-noise-stress-*", "bw|em|ma"),
    "afdb": PublicSet("mit-bih-atrial-fibrillation-*", r"\d{5}"),
    "nsrdb": PublicSet("mit-bih-normal-sinus-*", r"\d{5}"),
    "vfdb": PublicSet("mit-bih-malignant-*", r"\d{3}"),
    "cudb": PublicSet("cu-ventricular-*", r"cu\d\d"),
    "cinc2015": PublicSet("challenge-2015 reducing-false-arrhythmia-alarms-*", r"[abftv]\d{3}[ls]"),
}
_LABEL_FILES = {"cinc2017": ("REFERENCE-v3.csv", "REFERENCE.csv"), "cinc2015": ("ALARMS.csv", "ALARMS")}
_SNOMED_BY_SCP = {
    "AFIB": "164889003",
    "AFLT": "164890007",
    "SR": "426783006",
    "SBRAD": "426177001",
    "STACH": "427084000",
    "SARRH": "427393009",
    "SVTAC": "426761007",
    "PSVT": "67198005",
    "PACE": "10370003",
    "2AVB": "195042002",
    "3AVB": "27885002",
    "PAC": "284470004",
    "SVARR": "63593006",
    "PVC": "164884008",
    "BIGU": "11157007",
    "TRIGU": "251180001",
}
"""PTB-XL's own statements, as far as training uses them."""


class _Study(NamedTuple):
    person: int
    codes: set[str]


def headers(data: Path, name: str) -> list[Path]:
    """One header for each record of a set, in order of name. A set that is not listed is a plain folder."""
    wanted = re.compile(SETS[name].records if name in SETS else ".*")
    found: dict[str, Path] = {}
    for path in _files(data, name, "*.hea"):
        if wanted.fullmatch(path.stem):
            found.setdefault(_record_name(path), path)
    if not found:
        raise InputError(f"{data / name} holds no WFDB records; {_SEE}")
    return [found[key] for key in sorted(found, key="{}.hea".format)]


def labels(data: Path, name: str) -> dict[str, list[str]]:
    """The rows of a challenge's label file by record. Its samples have shorter files of the same name."""
    for file_name in _LABEL_FILES[name]:
        if files := _files(data, name, file_name):
            return table(max(files, key=lambda path: path.stat().st_size))
    raise InputError(f"{data / name / _LABEL_FILES[name][0]} is missing; {_SEE}")


def table(path: Path) -> dict[str, list[str]]:
    rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    return {row[0].rpartition("/")[2]: row[1:] for row in rows if row}


def diagnoses(record: Path) -> set[str]:
    """As SNOMED codes."""
    if _is_ptb_xl_original(record):
        study = _studies(_table_above(record.absolute().parent)).get(number(record))
        return study.codes if study else set()
    line = re.search(r"Dx:(.*)", record.read_text())
    return set(re.findall(r"\d+", line[1] if line else ""))


def number(record: Path) -> int:
    return int(re.sub(r"\D", "", record.stem) or 0)


def people(data: Path, records: Iterable[Path]) -> dict[Path, int]:
    """For clinic strips, a number that one person's records share. PTB-XL's withdrawn records have none."""
    numbers, studies = {}, None
    for record in records:
        if stated := re.search(r"Person: *(\d+)", record.read_text()):
            numbers[record] = int(stated[1])
        elif not _record_name(record).startswith("HR"):
            numbers[record] = number(record)
        else:
            studies = studies or _studies(next(iter(_files(data, "cinc2021", PTB_XL_TABLE)), None))
            if number(record) in studies:
                numbers[record] = studies[number(record)].person
    return numbers


def read_all(records: Sequence[Path], read: Callable[[Path], T]) -> list[T]:
    """Without the few records that are published damaged."""
    tracks, failures = [], 0
    for record in records:
        try:
            tracks.append(read(record))
        except InputError as error:
            if (failures := failures + 1) > MOST_UNREADABLE_SHARE * len(records):
                raise InputError(
                    f"{error} Too many records are like this; download the set again."
                ) from error
            log.warning("Left out %s", error)
    return tracks


def _files(data: Path, name: str, pattern: str) -> list[Path]:
    """The best first: by folder as listed, then the shallowest, the newest and the higher rate."""
    names = [name, *(SETS[name].folders.split() if name in SETS else ())]
    folders = [
        folder
        for one in names
        for root in (data, data / "physionet.org/files")
        for folder in sorted(root.glob(one))
    ]

    def preference(path: Path) -> tuple[int, str]:
        return -len(path.parts), str(path)

    return [
        path for folder in folders for path in sorted(folder.rglob(pattern), key=preference, reverse=True)
    ]


def _is_ptb_xl_original(record: Path) -> bool:
    return record.stem.endswith(("_hr", "_lr"))


def _record_name(record: Path) -> str:
    """The same for a record of PTB-XL and its copy in the 2021 challenge."""
    return f"HR{record.stem[:5]}" if _is_ptb_xl_original(record) else record.stem


@cache
def _table_above(folder: Path) -> Path | None:
    return next((above / PTB_XL_TABLE for above in folder.parents if (above / PTB_XL_TABLE).is_file()), None)


@cache
def _studies(path: Path | None) -> dict[int, _Study]:
    if path is None:
        raise InputError(
            f"PTB-XL's {PTB_XL_TABLE} is missing, so one person could be both trained and tested on. "
            "Put it in the folder that holds the records."
        )
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {
            int(row["ecg_id"]): _Study(
                int(float(row["patient_id"])),
                {
                    _SNOMED_BY_SCP[code]
                    for code in ast.literal_eval(row["scp_codes"])
                    if code in _SNOMED_BY_SCP
                },
            )
            for row in csv.DictReader(file)
        }
