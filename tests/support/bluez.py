"""BlueZ's D-Bus interface on a private dbus-daemon, in front of emulated devices. bleak cannot tell."""

import asyncio
import subprocess
import threading
import time

from dbus_fast import Message, MessageType, Variant
from dbus_fast.aio import MessageBus

from pulsegate.simulators.chips.bluetooth import uuid

ADAPTER = "/org/bluez/hci0"
DEVICE, SERVICE, CHARACTERISTIC = (
    f"org.bluez.{name}1" for name in ("Device", "GattService", "GattCharacteristic")
)
_SIGNATURES = {str: "s", bool: "b", int: "n", list: "as", bytes: "ay"}
_CONFIG = """<busconfig><listen>unix:path={socket}</listen><auth>EXTERNAL</auth>
<policy context="default"><allow user="*"/><allow own="*"/>
<allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""


def _variants(properties):
    return {
        name: Variant("o" if name in ("Adapter", "Device", "Service") else _SIGNATURES[type(value)], value)
        for name, value in properties.items()
    }


class Bluez:
    """`devices` are peripherals by address. A device with `needs_bond` sends nothing until it is paired."""

    def __init__(self, folder, devices, crowd=0):
        self.devices, self.connections, self.powered = devices, [], True
        self.environment = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder / 'bus'}"}
        (folder / "bus.conf").write_text(_CONFIG.format(socket=folder / "bus"))
        self._folder, self._crowd = folder, crowd
        self._scanning, self._started_s = set(), time.monotonic()
        self._objects = {ADAPTER: {"org.bluez.Adapter1": {"Powered": True, "Roles": ["central"]}}}
        self._ready, self._stopped = threading.Event(), False

    def __enter__(self):
        command = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={self._folder / 'bus.conf'}"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._daemon.stdout.readline()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))
        self._thread.start()
        assert self._ready.wait(20)
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._thread.join()
        with self._daemon:
            self._daemon.terminate()

    def now_s(self):
        return time.monotonic() - self._started_s

    async def _serve(self):
        self._bus = await MessageBus(self.environment["DBUS_SYSTEM_BUS_ADDRESS"]).connect()
        self._bus.add_message_handler(self._answer)
        await self._bus.request_name("org.bluez")
        self._ready.set()
        turn = 0
        while not self._stopped:
            turn += 1
            if self.powered != self._objects[ADAPTER]["org.bluez.Adapter1"]["Powered"]:
                self._scanning.clear()
                self._change(ADAPTER, "org.bluez.Adapter1", Powered=self.powered)
            for address, device in list(self.devices.items()):
                self._run(address, device, turn)
            for number in range(turn % 5, self._crowd, 5) if self._scanning else ():
                self._advertise(f"70:00:00:00:00:{number:02X}", "phone", 0xFE2C, turn)
            await asyncio.sleep(0.02)
        self._bus.disconnect()
        await self._bus.wait_for_disconnect()

    def _run(self, address, device, turn):
        path, is_awake = self._path(address), self.powered and device.is_awake(self.now_s())
        if not self._objects.get(path, {}).get(DEVICE, {}).get("Connected"):
            if is_awake and self._scanning and turn % 5 == 0:
                self._advertise(address, device.name, device.service, turn)
        elif not is_awake:
            self._change(path, DEVICE, Connected=False, ServicesResolved=False)
        else:
            for characteristic, data in device.notifications(self.now_s()):
                self._change(self._characteristics(address)[characteristic], CHARACTERISTIC, Value=data)

    def _advertise(self, address, name, service, turn):
        if (path := self._path(address)) not in self._objects:
            state = dict.fromkeys(("Connected", "Paired", "ServicesResolved"), False)
            self._add(
                path,
                DEVICE,
                Address=address,
                Name=name,
                Alias=name,
                Adapter=ADAPTER,
                UUIDs=[uuid(service)],
                **state,
            )
        self._change(path, DEVICE, RSSI=-60 - turn % 3)

    def _path(self, address):
        return f"{ADAPTER}/dev_{address.replace(':', '_')}"

    def _characteristics(self, address):
        ordered = enumerate(sorted(self.devices[address].characteristics), 2)
        return {each: f"{self._path(address)}/service0001/char{handle:04x}" for handle, each in ordered}

    def _add(self, path, interface, **properties):
        self._objects[path] = {interface: properties}
        body = [path, {interface: _variants(properties)}]
        self._bus.send(
            Message.new_signal(
                "/", "org.freedesktop.DBus.ObjectManager", "InterfacesAdded", "oa{sa{sv}}", body
            )
        )

    def _change(self, path, interface, **changed):
        self._objects[path][interface] |= changed
        body = [interface, _variants(changed), []]
        self._bus.send(
            Message.new_signal(path, "org.freedesktop.DBus.Properties", "PropertiesChanged", "sa{sv}as", body)
        )

    def _answer(self, call):
        if call.message_type != MessageType.METHOD_CALL:
            return None
        if call.member == "GetManagedObjects":
            objects = {
                path: {name: _variants(each) for name, each in of.items()}
                for path, of in self._objects.items()
            }
            return Message.new_method_return(call, "a{oa{sa{sv}}}", [objects])
        if call.path != ADAPTER:
            return self._answer_for_device(call)
        if call.member == "StartDiscovery":
            if call.sender in self._scanning:
                return Message.new_error(call, "org.bluez.Error.InProgress", "Operation already in progress")
            self._scanning.add(call.sender)
        elif call.member == "StopDiscovery":
            self._scanning.discard(call.sender)
        return Message.new_method_return(call)

    def _answer_for_device(self, call):
        address = call.path.split("/")[4].removeprefix("dev_").replace("_", ":")
        path, device = self._path(address), self.devices[address]
        characteristic = self._objects[call.path].get(CHARACTERISTIC, {}).get("UUID")
        match call.member:
            case "Connect":
                self._connect(address, device)
            case "Pair":
                self._change(path, DEVICE, Paired=True)
            case "Disconnect":
                self._change(path, DEVICE, Connected=False, ServicesResolved=False)
            case "StartNotify":
                if getattr(device, "needs_bond", False) and not self._objects[path][DEVICE]["Paired"]:
                    return Message.new_error(call, "org.bluez.Error.NotPermitted", "Not paired")
                device.subscribed.add(characteristic)
            case "WriteValue":
                device.write(characteristic, bytes(call.body[0]), self.now_s())
            case "ReadValue":
                return Message.new_method_return(call, "ay", [device.read(characteristic, self.now_s())])
        return Message.new_method_return(call)

    def _connect(self, address, device):
        path = self._path(address)
        self.connections.append(address)
        device.connect(self.now_s())
        self._add(service := f"{path}/service0001", SERVICE, UUID=uuid(device.service), Device=path)
        for each, its_path in self._characteristics(address).items():
            self._add(
                its_path,
                CHARACTERISTIC,
                UUID=each,
                Service=service,
                Flags=["read", "write", "notify"],
                Value=b"",
            )
        self._change(path, DEVICE, Connected=True, ServicesResolved=True)
