"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Self

import psycopg
import pytest

from tests.support.mosquitto import free_port, wait_until


class Postgres:
    """`with Postgres() as server`. Each of `settings` is `name=value`."""

    def __init__(self, *settings: str) -> None:
        debian_folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *debian_folders]))
        if initdb is None:
            pytest.skip("PostgreSQL is not installed")
        self._programs = Path(initdb).parent
        self._port = free_port()
        self._settings = [
            "listen_addresses=127.0.0.1",
            f"port={self._port}",
            "unix_socket_directories=",
            *settings,
        ]
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="pulsegate-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        options = ["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale"]
        command = [str(self._programs / "initdb"), *options, str(self.folder)]
        subprocess.run(command, check=True, capture_output=True, user=self._user, cwd="/")
        self.start()
        return self

    def start(self) -> None:
        command = [
            str(self._programs / "postgres"),
            "-D",
            str(self.folder),
            *(f"--{each}" for each in self._settings),
        ]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, user=self._user, cwd="/")
        wait_until(self._answers)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = f"hub_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def _url(self, name: str) -> str:
        return f"postgresql://postgres@127.0.0.1:{self._port}/{name}"

    def _answers(self) -> bool:
        assert self.process.poll() is None, "PostgreSQL did not start"
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
