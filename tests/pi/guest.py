"""A running guest with a Pi Zero 2 W's core and memory, and no network.

Its clock counts one nanosecond for each instruction, and follows the host's only while it is idle. So it
seems equally fast to itself however busy the host is. Every time here is on that clock.
"""

import base64
import itertools
import json
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.support.arm64 import run

BOARD = [
    "qemu-system-aarch64",
    "-machine",
    "virt",
    "-cpu",
    "cortex-a53",
    "-m",
    "512",
    "-nodefaults",
    "-nic",
    "none",
]
SILENCE_S = 900
"""On the host's clock. A guest that says nothing for so long has hung."""


def build_device_tree(folder):
    run(*BOARD, "-display", "none", "-machine", f"dumpdtb={folder}/board.dtb")
    source = run("dtc", folder / "board.dtb") + Path(__file__).with_name("spi.dts").read_text()
    run("dtc", "--out", folder / "board.dtb", "--out-format=dtb", "-", input=source)


def qemu_command(folder, disk):
    return [
        *BOARD,
        *("-display", "none", "-dtb", f"{folder}/board.dtb"),
        *("-kernel", f"{folder}/kernel", "-initrd", f"{folder}/initrd"),
        *("-append", "console=ttyAMA0 quiet panic=-1 cryptomgr.notests mitigations=off"),
        *("-chardev", f"file,id=console,path={folder}/console.log,append=on", "-serial", "chardev:console"),
        *(
            "-drive",
            f"if=none,id=card,file={disk},format=qcow2,cache=unsafe",
            "-device",
            "virtio-blk-pci,drive=card",
        ),
        *("-device", "virtio-rng-pci"),
    ]


class Guest:
    def __init__(self, folder, disk):
        self.folder, self.disk = folder, disk
        self.now_s, self.boots = 0.0, 0
        self.pages, self.lines = [], []
        self.on_tick = lambda: None
        self.on_usb = lambda data: None
        self._numbers, self._answers = itertools.count(), {}
        self._changed, self._process = threading.Condition(), None

    def power_on(self):
        self._sockets = tempfile.TemporaryDirectory()  # The path of a socket must be short.
        names = ("monitor", "agent", "usb")
        servers = [
            socket.create_server(f"{self._sockets.name}/{name}", family=socket.AF_UNIX) for name in names
        ]
        command = [
            *qemu_command(self.folder, self.disk),
            *("-icount", "shift=0", "-rtc", "clock=vm"),
            *("-drive", f"if=none,id=supplies,file={self.folder}/supplies.raw,format=raw,readonly=on"),
            *("-device", "virtio-blk-pci,drive=supplies", "-device", "qemu-xhci", "-device", "i6300esb"),
            *(
                part
                for name in names
                for part in ("-chardev", f"socket,id={name},path={self._sockets.name}/{name}")
            ),
            *("-mon", "monitor,mode=control"),
            *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=agent"),
        ]
        boots, self._heard_s = self.boots, time.monotonic()
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        for server in servers:
            server.settimeout(60)
        self._monitor, self._agent, self.usb = (server.accept()[0] for server in servers)
        for server in servers:
            server.close()
        self._replies = self._monitor.makefile()
        self.qemu("qmp_capabilities")
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._listen, self._drain_usb)]
        for thread in self._threads:
            thread.start()
        return boots

    def wait_for_boot(self, boots_before):
        self.wait_until(lambda: self.boots > boots_before, within_s=300)
        self.run("until systemctl is-active --quiet basic.target 2>/dev/null; do sleep 1; done")

    def cut_power(self):
        """Whatever the guest's kernel has not yet handed to the disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()
            for thread in self._threads:
                thread.join()
            for end in (self._replies, self._monitor, self._agent, self.usb):
                end.close()
            self._sockets.cleanup()
            self._process = None

    def shut_down(self):
        self.start("sudo systemctl poweroff")
        self._process.wait(SILENCE_S)
        self.cut_power()

    def qemu(self, command, **arguments):
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        reply = next(reply for reply in map(json.loads, self._replies) if reply.keys() & {"return", "error"})
        assert "error" not in reply, reply
        return reply["return"]

    def run(self, command, status=0, stdin=b"", within_s=600):
        """In bash, as the user pi. Gives all that it printed."""
        ended_with, output = self._ask("run", command, base64.b64encode(stdin).decode(), within_s=within_s)
        assert status in (ended_with, None), f"`{command}` ended with {ended_with}:\n{output}"
        return output

    def start(self, command):
        """Does not wait. What it prints goes to `lines`."""
        self._send("follow", command)

    def read(self, pattern):
        """The text of each file that matches, with no use of the disk for starting a program."""
        return self._ask("read", pattern)

    def resolve(self, link):
        return self._ask("resolve", link)

    def get(self, port, path, headers):
        return self._ask("get", port, path, headers)

    def wait_until(self, condition, within_s, every_s=0.0):
        deadline_s = self.now_s + within_s
        while not (found := condition()):
            assert self.now_s < deadline_s, f"it did not happen within {within_s} s"
            self.sleep(every_s)
        return found

    def sleep(self, seconds):
        end_s = self.now_s + seconds
        with self._changed:
            while True:
                self._changed.wait(1)
                assert self._process.poll() is None, f"QEMU has ended. See {self.folder}/console.log"
                assert time.monotonic() < self._heard_s + SILENCE_S, (
                    f"It hangs. See {self.folder}/console.log"
                )
                if self.now_s >= end_s:
                    return

    def _send(self, action, *arguments):
        number = next(self._numbers)
        self._agent.sendall(json.dumps([number, action, arguments]).encode() + b"\n")
        return number

    def _ask(self, action, *arguments, within_s=120):
        number = self._send(action, *arguments)
        answer = self.wait_until(lambda: self._answers.pop(number, None), within_s)
        if "error" in answer:
            raise OSError(answer["error"])
        return answer["result"]

    def _listen(self):
        uptime_s = 0.0
        with suppress(OSError), self._agent.makefile("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # A reboot may cut a line short.
                    match json.loads(line):
                        case {"booted": True}:
                            self.boots, uptime_s = self.boots + 1, 0.0
                        case {"uptime_s": newest_s}:
                            self.now_s, uptime_s = self.now_s + newest_s - uptime_s, newest_s
                            self.on_tick()
                        case {"page": page}:
                            self.pages.append(page)
                        case {"line": text}:
                            self.lines.append(text)
                        case answer:
                            self._answers[answer["number"]] = answer
                with self._changed:
                    self._heard_s = time.monotonic()
                    self._changed.notify_all()

    def _drain_usb(self):
        """QEMU freezes if what the guest echoes is left unread."""
        with suppress(OSError):
            while data := self.usb.recv(4096):
                self.on_usb(data)
