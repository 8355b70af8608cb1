"""One device floods a real hub with high alarms, and then another has VF.

python -m benchmarks.delivery.flood [--alarms N] [--rounds N] [--postgres] [--hub PROGRAM]
"""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
from sqlalchemy import create_engine, text

from benchmarks.processes import PULSEGATE, cpu_s
from tests.support.hub import Phone
from tests.support.mosquitto import Mosquitto, free_port, wait_until
from tests.support.postgres import Postgres
from tests.support.speaker import Speaker

PATIENCE_S = 180
PILOT_BROKER = "allow_anonymous true\nmax_queued_messages 100000"


def publish(broker: Mosquitto, topic: str, payloads: list[bytes]) -> None:
    command = ["mosquitto_pub", "-p", str(broker.port), "-q", "1", "-t", topic, "-l"]
    subprocess.run(command, input=b"\n".join(payloads) + b"\n", check=True)


def run_once(
    folder: Path, program: list[str], database: str | None, count: int
) -> tuple[float, float, float]:
    """Seconds to the page and the hub's CPU seconds until then, and the alarms stored in a CPU second.

    The hub is frozen while they are sent, so that the VF really lies behind the whole flood.
    """
    with Mosquitto(folder, PILOT_BROKER) as broker, Phone() as phone:
        listen = f"127.0.0.1:{free_port()}"
        (config := folder / "hub.toml").write_text(f'listen = "{listen}"\n[notify]\nurls = ["{phone.url}"]\n')
        command = [
            *program,
            "hub",
            "--config",
            str(config),
            "--state",
            str(folder / "hub"),
            "--broker",
            broker.url,
        ]
        command += ["--database", database] if database else []
        engine = create_engine((database or f"sqlite:///{folder}/hub/hub.db").replace("ql:", "ql+psycopg:"))

        def count_stored() -> int:
            time.sleep(0.2)
            with engine.connect() as connection:
                query = "SELECT (SELECT count(*) FROM messages) + (SELECT count(*) FROM alarms)"
                return int(connection.execute(text(query)).scalar_one()) // 2

        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as hub:
            try:
                wait_until(lambda: _is_healthy(listen))
                faulty, victim = Speaker("faulty", time.time), Speaker("victim", time.time)
                flood = [faulty.alarm(kind="tachycardia", id=str(number)) for number in range(count)]
                hub.send_signal(signal.SIGSTOP)
                publish(broker, flood[0].topic, [payload for _, payload in flood])
                topic, payload = victim.alarm()
                publish(broker, topic, [payload])
                began_s, began_cpu_s = time.monotonic(), cpu_s(hub.pid)
                hub.send_signal(signal.SIGCONT)
                wait_until(lambda: "victim" in str(phone.received), PATIENCE_S)
                paged = time.monotonic() - began_s, cpu_s(hub.pid) - began_cpu_s
                wait_until(lambda: count_stored() > count, PATIENCE_S)
                return *paged, count / (cpu_s(hub.pid) - began_cpu_s)
            finally:
                hub.kill()
                engine.dispose()


def _is_healthy(listen: str) -> bool:
    try:
        return httpx.get(f"http://{listen}/healthz", timeout=60, trust_env=False).is_success
    except httpx.TransportError:
        time.sleep(0.2)
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alarms", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--hub", help="another release's `pulsegate` program")
    options = parser.parse_args()
    results = []
    with ExitStack() as stack:
        server = stack.enter_context(Postgres()) if options.postgres else None
        for _ in range(options.rounds):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            program = [options.hub] if options.hub else list(PULSEGATE)
            results.append(run_once(folder, program, server and server.new_database(), options.alarms))
    names = ("Seconds to the page", "CPU seconds to the page", "Alarms stored in a CPU second")
    for name, values in zip(names, zip(*results, strict=True), strict=True):
        print(f"{name}: median {statistics.median(values):.2f}, from {min(values):.2f} to {max(values):.2f}")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
