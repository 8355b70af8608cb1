"""CPU time and peak memory of whole commands on a small input, a usual one, and ten times that.

python -m benchmarks.commands [WORD]    # Only the rows whose title holds WORD. Needs Mosquitto.

`federate local` runs in the environment that `make test-flower` builds.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from itertools import product
from pathlib import Path

from benchmarks.processes import PULSEGATE, run
from benchmarks.recordings import virtual_hour, write_recording
from pulsegate.sensors.typed_pressure import daemon_is_running
from tests.support.mosquitto import Mosquitto, wait_until

EMULATED_GATEWAY = Path(__file__).parents[1] / "tests/support/emulated_gateway.py"
SECONDS = (30, 3600, 36_000)
FILES = (2, 30, 300)
DEMO_SECONDS = (5, 60, 600)
ROWS = (100, 1000, 10_000)
DEVICES = (5, 500, 5000)
PEOPLE = (2, 20)
TAUGHT_S = 600
FLOWER_PYTHON = Path(__file__).parents[1] / ".venv/flower/bin/python"


def write_inputs() -> None:
    """This runs apart, since a child would inherit its peak memory."""
    from pulsegate.hub.config import HubConfig
    from pulsegate.hub.state import HubState, hash_broker_password
    from pulsegate.hub.store.database import put
    from pulsegate.hub.store.people import add_people
    from pulsegate.hub.store.schema import broker_users
    from tests.support.tables import patients

    hour = virtual_hour()
    for seconds in (*SECONDS, TAUGHT_S):
        write_recording(Path(f"{seconds}.edf"), seconds, hour)
        beats = (
            f"{start_s + time_s:.3f},{label}\n"
            for start_s in range(0, seconds, 3600)
            for time_s, label in zip(hour.beat_times_s, hour.beat_labels, strict=True)
            if start_s + time_s < seconds
        )
        Path(f"{seconds}.reference.csv").write_text("time_s,label\n" + "".join(beats))
    for name, counts, seconds in (("files", FILES, SECONDS[0]), ("people", PEOPLE, TAUGHT_S)):
        for count in counts:
            Path(f"{name}-{count}").mkdir()
            for number, ending in product(range(count), ("edf", "reference.csv")):
                shutil.copy(f"{seconds}.{ending}", f"{name}-{count}/{number}.{ending}")
    write_classifier(Path("own.onnx"))
    for rows in ROWS:
        patients(rows).to_csv(f"{rows}.csv", index=False)
    password_hash = hash_broker_password("unused", bytes(12))
    for count in DEVICES:
        names = [f"bed-{number}" for number in range(count)]
        with HubState(Path(f"hub-{count}"), HubConfig()) as state, state.database.write() as connection:
            add_people(connection, names)
            put(connection, broker_users, *({"name": name, "password_hash": password_hash} for name in names))


def write_classifier(path: Path) -> None:
    """One dense layer, from 300 samples to four classes."""
    import numpy as np
    from onnx import numpy_helper, parser, save

    model = parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> own (float[N, 300] x) => (float[N, 4] y)'
        "{ logits = Gemm(x, weights, bias) y = Softmax(logits) }"
    )
    weights, bias = np.random.default_rng(0).normal(0, 0.01, (300, 4)), np.array([3, 0, 0, 0])
    for name, values in (("weights", weights), ("bias", bias)):
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    save(model, path)


def rows(broker_url: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each command line, and the sizes that take the place of N in it."""
    yield "analyze N.edf --json", SECONDS
    yield "analyze N.edf --report report.html --csv out --annotations out --force", SECONDS
    yield "analyze files-N --json --jobs 1", FILES
    for suffix in ("edf", "hea", "csv"):
        yield f"export N.edf exported.{suffix} --force", SECONDS
    yield f"replay N.edf --device bed-N --speed max --state replay-N --broker {broker_url}", SECONDS
    yield "demo --seconds N --speed max --no-browser", DEMO_SECONDS
    yield "score N.edf", SECONDS
    yield "score files-N --jobs 1 --table scores.csv --force", FILES
    yield "fine-tune people-N --out tuned-N", PEOPLE
    yield "train N.csv --model eho-rbm --target outcome --out bundle-N --jobs 1", ROWS
    yield "evaluate N.csv --model eho-rbm --target outcome --jobs 1", ROWS
    yield "evaluate N.csv --model eho-rbm --target outcome --jobs 1 --report evaluation.html", ROWS
    for options in ("", " --report patients.html --force", " --report patients-N"):
        yield f"predict N.csv --bundle bundle{options}", ROWS
    yield "federate local N.csv --target outcome --sites 2", ROWS[1:]
    for line in (
        "wrap own.onnx --as beat-classifier --rate 360 --scale zscore --labels n,s,v,q --out wrapped",
        "graphs",
        "symptom dizzy --config gateway.toml",
        f"init other.toml --broker {broker_url}",
        "pressure 120/80 --config gateway.toml",
        "exercise show --config gateway.toml",
        "federate keys keys north south",
    ):
        yield line, (0,)
    for words in (
        "init",
        "enrol new --out new-N",
        "show bed-1",
        "limits bed-1 heart_rate_high_bpm=130",
        "token script",
        "accounts",
        "login-link",
        "revoke bed-2",
        "delete bed-3 --yes",
    ):
        yield f"hub {words} --state hub-N", DEVICES


@contextmanager
def running_daemon(broker_url: str) -> Iterator[None]:
    config = f'device = "bed"\nstate_dir = "state"\n[mqtt]\nurl = "{broker_url}"\n[sensors.ultrasonic]\n'
    Path("gateway.toml").write_text(config)
    with subprocess.Popen([sys.executable, EMULATED_GATEWAY, "gateway.toml"]) as daemon:
        try:
            wait_until(lambda: daemon_is_running(Path("state")))
            yield
        finally:
            daemon.terminate()


def main(word: str = "") -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        chdir(name),
        Mosquitto(Path(name)) as broker,
        running_daemon(broker.url),
    ):
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs).result()
        run(
            [
                *PULSEGATE,
                "train",
                f"{ROWS[1]}.csv",
                "--model",
                "eho-rbm",
                "--target",
                "outcome",
                "--out",
                "bundle",
            ]
        )
        for line, sizes in rows(broker.url):
            if word in line:
                command = (FLOWER_PYTHON, *PULSEGATE[1:]) if "federate local" in line else PULSEGATE
                costs = [run([*command, *line.replace("N", str(size)).split()]) for size in sizes]
                cells = (f"{cost.cpu_s:.2f} s, {cost.peak_mib:.0f} MiB" for cost in costs)
                print(line, sizes, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
