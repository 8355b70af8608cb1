"""A file system that can really be filled: a tmpfs that only the processes started `inside` it can see."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest


class SmallDisk:
    """`with SmallDisk(folder, megabytes) as disk`. This process reaches its plain files through `outside`."""

    def __init__(self, folder: Path, megabytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._megabytes = folder, megabytes

    def __enter__(self):
        script = 'mount -t tmpfs -o "size=$1m,mode=700" tmpfs "$0" && echo mounted && exec cat'
        command = [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            script,
            self.folder,
            str(self._megabytes),
        ]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            self.__exit__()
            pytest.skip("this system allows no user namespace")
        pid = self._holder.pid
        self.inside = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials", "--wd=."]
        self.outside = Path(f"/proc/{pid}/root{self.folder}")
        return self

    def fill(self) -> None:
        with (self.outside / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(2**20))

    def free(self) -> None:
        (self.outside / "filler").unlink()

    def __exit__(self, *_: object) -> None:
        self._holder.communicate()
