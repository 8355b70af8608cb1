"""Giving a device its credentials and config, and taking them away."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec
from sqlalchemy import Connection, delete, select

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import replace_file
from pulsegate.gateway.protocol.broker import BrokerUrlError, parse_url
from pulsegate.gateway.protocol.enrolment import Enrolment
from pulsegate.gateway.protocol.topics import check_device_id
from pulsegate.hub.alarms.logbook import erase_from_logbook
from pulsegate.hub.backup import remove_replaced_databases
from pulsegate.hub.ingest.lorawan import normal_eui
from pulsegate.hub.state import BRIDGE_PREFIX, AlreadyRunningError, HubState, new_password, only_hub_in
from pulsegate.hub.store import removal
from pulsegate.hub.store.database import ALARM_REVISION, count_up, put
from pulsegate.hub.store.erasure import Erasure
from pulsegate.hub.store.people import NotFoundError, add_people, audit, digest, find_person
from pulsegate.hub.store.schema import broker_users, deleted_names, devices, streams

_SENSORS = """# An AD8232 on channel 0 of an MCP3008. Add or change sensors to match the wiring.
[sensors.ecg]
type = "ad8232"
"""
_RECORDING = """# The raw ECG stays on the card, and the hub can fetch any minute of it.
# The person must have agreed to that. Remove this section to keep none.
[recording]
max_megabytes = 1000

"""
_BRIDGE_RADIO = """# Fill in both tables: docs/messages/lora.md has the choices.
[radio]
# radio = "rylr998"
# region = "EU868"

[devices]
# home-01 = "home-01.key"
"""


def enrol(
    state: HubState, name: str, out: Path, actor: str, *, dev_eui: str | None = None, bridge: bool = False
) -> None:
    """Write the folder that goes onto the device. The hub keeps only a hash of the password."""
    check_device_id(name)
    user, password = BRIDGE_PREFIX + name if bridge else name, new_password()
    with state.database.write() as connection:
        if connection.scalar(select(broker_users.c.name).where(broker_users.c.name == user)):
            raise InputError(f"{name} is already enrolled. First run: pulsegate hub revoke {name}")
        mqtt_section, files = _client_files(state, user, password)
        if bridge:
            audit(state.database, connection, actor, "enrol bridge", None, name)
            files["bridge.toml"] = f"version = 1\n\n{mqtt_section}\n{_BRIDGE_RADIO}"
        else:
            _admit_device(connection, name, dev_eui, state.database.clock())
            person = find_person(connection, name)
            audit(state.database, connection, actor, "enrol", person)
            enrolment = Enrolment(id=digest(person.pseudonym)[:16], follows_deletion=bool(person.erasure))
            files[Enrolment.file_name] = msgspec.json.encode(enrolment).decode() + "\n"
            files["gateway.toml"] = (
                f'version = 1\ndevice = "{name}"\n\n{mqtt_section}\n'
                f'[control]\nhub_key = "{state.public_key}"\n\n' + _RECORDING + _SENSORS
            )
        _write_folder(out, files)
        state.admit_to_broker(connection, user, password)


def revoke(state: HubState, name: str, actor: str) -> None:
    """The hub ignores the device at once, and the broker after its reload. The history stays."""
    with state.database.write() as connection:
        was_bridge = connection.execute(
            delete(broker_users).where(broker_users.c.name == BRIDGE_PREFIX + name)
        )
        try:
            person = find_person(connection, name)
        except NotFoundError:
            if not was_bridge.rowcount:
                raise
            audit(state.database, connection, actor, "revoke bridge", None, name)
        else:
            connection.execute(
                devices.update().where(devices.c.id == person.id).values(revoked=True, dev_eui=None)
            )
            if person.dev_eui:  # Its radio may go on sending.
                put(connection, deleted_names, {"digest": digest(person.dev_eui)})
                removal.forget_set_aside(connection, {digest(person.dev_eui)})
            connection.execute(delete(broker_users).where(broker_users.c.name == name))
            audit(state.database, connection, actor, "revoke", person)
        state.save_access(connection)


def delete_person(state: HubState, name: str, actor: str) -> None:
    """Only a digest of the name stays, so that a device that is still running does not come back."""
    database = state.database
    with database.read() as connection:
        person = find_person(connection, name)
    revoke(state, name, actor)
    removal.erase_bulk(database, person)
    with database.write() as connection:
        own_streams = select(streams.c.name, streams.c.last_seq).where(streams.c.device_id == person.id)
        ends = (person.erasure or {}).get("streams", {}) | dict(connection.execute(own_streams).all())
        removal.erase_rows(connection, person)
        put(connection, deleted_names, {"digest": digest(name), "name": name, "streams": ends})
        audit(database, connection, actor, "delete person", person)
        count_up(connection, {ALARM_REVISION: 1})
        state.save_access(connection)
    database.forget_deleted_rows()
    remove_replaced_databases(state)
    with suppress(AlreadyRunningError), only_hub_in(state.folder):  # A running hub sees to it by itself.
        erase_from_logbook(state.folder, name)


def _admit_device(connection: Connection, name: str, dev_eui: str | None, now_s: float) -> None:
    try:
        dev_eui = normal_eui(dev_eui) if dev_eui else None
    except ValueError as error:
        raise InputError(f"bad `dev_eui=` {dev_eui!r}: {error}") from error
    if dev_eui and (owner := connection.scalar(select(devices.c.name).where(devices.c.dev_eui == dev_eui))):
        raise InputError(f"the DevEUI {dev_eui} belongs to {owner}. First run: pulsegate hub revoke {owner}")
    values: dict[str, object] = {"revoked": False, "dev_eui": dev_eui}
    if deleted := connection.execute(select(deleted_names).filter_by(digest=digest(name))).first():
        values["erasure"] = msgspec.to_builtins(Erasure(now_s, deleted.streams or {}))
    digests = {digest(each) for each in (name, dev_eui) if each}
    connection.execute(delete(deleted_names).where(deleted_names.c.digest.in_(digests)))
    removal.forget_set_aside(connection, digests)
    add_people(connection, [name])
    connection.execute(devices.update().where(devices.c.name == name).values(values))


def _client_files(state: HubState, user: str, password: str) -> tuple[str, dict[str, str]]:
    """The `[mqtt]` section, and the files that it names."""
    config = state.config
    url = config.enrol.broker_url or config.mqtt.url
    address, ca_file = parse_url(url), config.enrol.ca_file or config.mqtt.ca_file
    keys: dict[str, str | bool] = {"url": url, "username": user, "password_file": "password"}
    files = {"password": password + "\n"}
    if address.tls and ca_file:
        try:
            keys["ca_file"], files["ca.crt"] = "ca.crt", ca_file.read_text()
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read ca_file {ca_file}: {error}") from error
    if not (address.tls or address.is_loopback):
        if not config.mqtt.allow_plaintext:
            raise BrokerUrlError(f"devices would reach {url} unencrypted. Use mqtts:// in [enrol] broker_url")
        keys["allow_plaintext"] = True
    return "[mqtt]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()), files


def _write_folder(out: Path, files: dict[str, str]) -> None:
    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise InputError(f"{out} is not empty. Name a new folder with `out=`")
        for name, text in files.items():
            replace_file(out / name, text.encode())
    except OSError as error:
        raise InputError(
            f"cannot write to {out}: {error.strerror}. Name another folder with `out=`"
        ) from error
