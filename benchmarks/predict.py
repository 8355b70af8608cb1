"""Speed and peak memory of `pulsegate predict`, beside the usual pandas and scikit-learn script.

python -m benchmarks.predict cardio_train.csv --rows 10000000
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "pulsegate.cli"]

# Each step is a process of its own, because a child's peak memory counts its parent's at the fork.
PREPARE = """
import pickle, sys
from pathlib import Path
import pyarrow
from pyarrow import csv, parquet
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from pulsegate.models.tables.reading import read_table

table, folder, rows = read_table(Path(sys.argv[1])).astype({"id": int}), Path(sys.argv[2]), int(sys.argv[3])
peer = make_pipeline(StandardScaler(), MLPClassifier((16,), "tanh", early_stopping=True, random_state=0))
(folder / "peer.pickle").write_bytes(pickle.dumps(peer.fit(table.iloc[:5000, 1:-1], table.cardio[:5000])))
schema = pyarrow.Table.from_pandas(table, preserve_index=False).schema
text, binary = csv.CSVWriter(folder / "in.csv", schema), parquet.ParquetWriter(folder / "in.parquet", schema)
with text, binary:
    for first in range(0, rows, 1_000_000):
        ids = range(first, min(rows, first + 1_000_000))
        block = table.sample(len(ids), replace=True, random_state=first).assign(id=ids)
        for writer in text, binary:
            writer.write_table(pyarrow.Table.from_pandas(block, preserve_index=False))
"""
PEER = """
import pickle, sys
import pandas as pd

with open(sys.argv[1] + "/peer.pickle", "rb") as file, open(sys.argv[1] + "/peer.csv", "w") as out:
    model = pickle.load(file)
    for number, chunk in enumerate(pd.read_csv(sys.argv[1] + "/in.csv", chunksize=100_000)):
        chances = model.predict_proba(chunk.iloc[:, 1:-1])
        scores = chunk[["id"]].assign(prediction=chances.argmax(axis=1), p_0=chances[:, 0], p_1=chances[:, 1])
        scores.round(5).to_csv(out, header=number == 0)
"""


def cpu_s_and_peak_mb(command: list[str]) -> tuple[float, float]:
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", PREPARE, arguments.table, folder, str(arguments.rows)], check=True
        )
        training = ["train", arguments.table, "--model", "eho-rbm", "--out", f"{folder}/bundle"]
        subprocess.run([*COMMAND, *training], check=True, capture_output=True)
        predict = [*COMMAND, "predict", "--bundle", f"{folder}/bundle", "--out"]
        contenders = {
            "`predict`, CSV to CSV": [*predict, f"{folder}/out.csv", f"{folder}/in.csv"],
            "`predict`, Parquet to Parquet": [*predict, f"{folder}/out.parquet", f"{folder}/in.parquet"],
            "pandas in chunks + scikit-learn, CSV to CSV": [sys.executable, "-c", PEER, folder],
        }
        print("| | CPU seconds | Rows a CPU second | Peak MB |\n|---|---|---|---|")
        for name, command in contenders.items():
            cpu_s, peak_mb = cpu_s_and_peak_mb(command)
            print(
                f"| {name} | {cpu_s:.1f} | {round(arguments.rows / cpu_s, -3):,.0f} | {peak_mb:.0f} |",
                flush=True,
            )
        with Path(folder, "out.csv").open("rb") as results:
            if sum(1 for _ in results) != arguments.rows + 1:
                raise SystemExit("predict did not give one line for each row")


if __name__ == "__main__":
    main()
