"""The local engine beside Spark in local mode, at one and ten times a size. Their outputs must be equal.

python -m benchmarks.engines DATA [predict] [analyze] [train]
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

COMMAND = [sys.executable, "-m", "pulsegate.cli"]


def table_of(data: Path, folder: Path, rows: int) -> str:
    header, *lines = (data / "tables/cardio_train.csv").read_bytes().splitlines()
    with (folder / "table.csv").open("wb") as file:
        file.write(header + b"\n")
        file.writelines(line + b"\n" for line in islice(cycle(lines), rows))
    return str(folder / "table.csv")


def predict(data: Path, folder: Path, times: int) -> tuple[str, list[str]]:
    bundle, rows = folder / "bundle", 1_000_000 * times
    if not bundle.exists():
        training = ["train", table_of(data, folder, 5000), "--model", "eho-rbm", "--out", str(bundle)]
        subprocess.run(COMMAND + training, check=True, capture_output=True)
    return f"{rows:,} rows", ["predict", table_of(data, folder, rows), "--bundle", str(bundle)]


def analyze(data: Path, folder: Path, times: int) -> tuple[str, list[str]]:
    records = sorted(data.glob("mitdb/*.hea"))[: 4 * times]
    return f"{len(records)} recordings of 30 min", ["analyze", *map(str, records), "--json"]


def train(data: Path, folder: Path, times: int) -> tuple[str, list[str]]:
    rows = 7000 * times
    options = ["--model", "eho-rbm", "--swarm-rows", str(rows), "--out", str(folder / "trained"), "--force"]
    return f"{rows:,} rows", ["train", table_of(data, folder, rows), *options]


JOBS: dict[str, Callable[[Path, Path, int], tuple[str, list[str]]]] = {
    job.__name__: job for job in (predict, analyze, train)
}


def wall_s_and_digest(arguments: list[str], output: Path) -> tuple[float, str]:
    with output.open("w+b") as file:
        started_s = time.perf_counter()
        subprocess.run(COMMAND + arguments, stdout=file, stderr=subprocess.DEVNULL, check=True)
        wall_s = time.perf_counter() - started_s
        file.seek(0)
        return wall_s, hashlib.file_digest(file, "sha256").hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    arguments = parser.parse_args()
    print("| Command | Size | Local, s | Spark, s | Same output |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.jobs:
            for times in 1, 10:
                size, line = JOBS[name](arguments.data, Path(folder), times)
                (local_s, local), (spark_s, spark) = (
                    wall_s_and_digest([*line, "--engine", engine], Path(folder, "output"))
                    for engine in ("local", "spark")
                )
                same = "yes" if local == spark else "NO"
                print(f"| `{name}` | {size} | {local_s:.1f} | {spark_s:.1f} | {same} |", flush=True)


if __name__ == "__main__":
    main()
