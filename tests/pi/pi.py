"""The guest as a user meets it: through the commands in the docs, and what it publishes."""

import json
import subprocess

from tests.pi.ecg import Arduino
from tests.pi.guest import Guest
from tests.support.arm64 import CHECKOUT, run

CONFIG = "/etc/pulsegate/gateway.toml"
PAGES = {"install": "docs/device/install.md", "pilot": "docs/start/pilot.md"}
SUBSCRIBE = """
while true; do
    login=()
    if password=$(sudo cat /var/lib/pulsegate-hub/broker-password); then login=(-u _hub -P "$password"); fi
    mosquitto_sub "${login[@]}" --id rig -c --qos 1 -F '%t %r %p' -t 'pulsegate/v1/#' || sleep 3
done
"""


def working_tree():
    """With the uncommitted changes to files that git knows, and without the tests and docs."""
    commit = run("git", "-C", CHECKOUT, "stash", "create").strip() or "HEAD"
    entries = run("git", "-C", CHECKOUT, "ls-tree", commit).splitlines(keepends=True)
    shipped = [entry for entry in entries if entry.split()[-1] not in ("tests", "docs", "CHANGELOG.md")]
    return run("git", "-C", CHECKOUT, "mktree", input="".join(shipped)).strip()


class Pi(Guest):
    def __init__(self, folder, disk, recordings):
        super().__init__(folder, disk)
        self.arduino = Arduino(self, recordings)
        self._messages, self._lines_read = [], 0

    def boot(self, plugged_in):
        boots = self.power_on()
        if plugged_in:
            self.arduino.plug_in()
        self.wait_for_boot(boots)

    def wait_for_boot(self, boots_before):
        super().wait_for_boot(boots_before)
        self.start(f"until command -v mosquitto_sub; do sleep 5; done; {SUBSCRIBE}")

    def follow(self, page, *commands, **options):
        """Each command must stand on that page of the docs, word for word."""
        text = (CHECKOUT / PAGES[page]).read_text()
        assert not [command for command in commands if command not in text], f"not in {page}.md"
        return "".join(self.run(command, **options) for command in commands)

    def copy_checkout(self, tree):
        command = ["git", "-C", CHECKOUT, "archive", "--prefix=pulsegate/", "--format=tar", tree]
        self.run(
            f"sudo rm -rf pulsegate; tar -xm; echo {tree} >pulsegate/.tree",
            stdin=subprocess.check_output(command),
        )

    def unit(self, key, name="pulsegate"):
        return self.run(f"systemctl show --value --property={key} {name}").strip()

    def log(self, since_cursor=None, name="pulsegate"):
        after = f"--cursor='{since_cursor}'" if since_cursor else ""
        return self.run(f"sudo journalctl --unit {name} --output cat {after}")

    def log_cursor(self):
        return self.run("sudo journalctl --lines 0 --show-cursor").rpartition("cursor: ")[2].strip()

    def messages(self):
        """All that has been published, each with its `topic`. What the broker only retained is left out."""
        lines, self._lines_read = self.lines[self._lines_read : (end := len(self.lines))], end
        for topic, is_retained, payload in (
            line.split(" ", 2) for line in lines if line.startswith("pulsegate/v1/")
        ):
            if is_retained == "0" and payload.startswith("{"):
                self._messages.append(json.loads(payload) | {"topic": topic.rpartition("/")[2]})
        return self._messages

    def mark(self):
        return len(self.messages())

    def heard(self, topic, since=0, **fields):
        wanted = (fields | {"topic": topic}).items()
        return [message for message in self.messages()[since:] if wanted <= message.items()]

    def wait_for(self, topic, since=None, within_s=90, **fields):
        since = self.mark() if since is None else since
        return self.wait_until(lambda: self.heard(topic, since, **fields), within_s, every_s=0.2)[0]

    def stream(self):
        """That of the gateway's latest start."""
        return self.wait_until(lambda: self.heard("status", state="online"), within_s=120)[-1]["stream"]

    def wait_for_next(self, topic, after_stream=None, **fields):
        """A message that is new. Old ones come again after a kill, and when the hub asks for them."""
        old = {(message.get("stream"), message.get("seq")) for message in self.messages()}

        def new():
            stream = self.stream()
            found = self.heard(topic, stream=stream, **fields) if stream != after_stream else []
            return [message for message in found if (stream, message["seq"]) not in old]

        return self.wait_until(new, within_s=120, every_s=0.2)[-1]

    def wait_until_low(self, after_stream=None):
        return self.wait_for_next("risk", after_stream, label="low")

    def hub(self, path):
        headers = {"Authorization": f"Bearer {self.read('/home/pi/token')['/home/pi/token'].strip()}"}
        status, body = self.get(8080, f"/api/v1/{path}", headers)
        assert status == 200, body
        return json.loads(body)
