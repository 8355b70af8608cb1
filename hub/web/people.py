"""The API for triage, one person, and their alarms."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Path, Query
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field

from pulsegate.gateway.protocol.commands import StreamLive
from pulsegate.gateway.protocol.topics import COMMAND, topic_for
from pulsegate.hub import commands
from pulsegate.hub.ingest.live import WATCH_S
from pulsegate.hub.store.people import audit, find_person
from pulsegate.hub.store.schema import alarms
from pulsegate.hub.views import exports, triage
from pulsegate.hub.views.alarms import AlarmDetail, Episode, read_alarm, read_episodes
from pulsegate.hub.views.device import Device, read_device
from pulsegate.hub.views.fhir import export_fhir
from pulsegate.hub.views.history import History, Span, read_history
from pulsegate.hub.web.context import PLAIN_TEXT, Carer, Context, Hub, Name, ViewedPerson, Viewer

router = APIRouter(prefix="/api/v1", tags=["people"])

END_OF_TIME_S = 2**37
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]
AlarmId = Annotated[int, Path(ge=1, le=2**53)]
Moment = Annotated[AwareDatetime | None, Query(description="RFC 3339, such as 2027-01-31T00:00:00Z.")]


class Note(BaseModel):
    note: str = Field("", max_length=2000, pattern=PLAIN_TEXT)
    earlier: bool = Field(False, description="Also this person's earlier unacknowledged alarms.")


class LivePiece(BaseModel):
    number: int
    start_s: float
    rate_hz: float
    samples: list[float | None]
    mv_per_unit: float | None


@router.get("/people")
def list_people(
    hub: Hub,
    _: Viewer,
    state: triage.State | None = None,
    search: Annotated[str, Query(max_length=64, pattern=PLAIN_TEXT)] = "",
    offset: Offset = 0,
    limit: Limit = 50,
) -> triage.Triage:
    """The triage list, worst first."""
    with hub.database.read() as connection:
        now_s = hub.database.clock()
        return triage.read_triage(
            connection, now_s, state=state, search=search.strip(), offset=offset, limit=limit
        )


@router.get("/people/{name}")
def read_person(hub: Hub, person: ViewedPerson) -> triage.Person:
    with hub.database.read() as connection:
        return triage.read_person(connection, hub.database.clock(), person.name)


@router.get("/people/{name}/history")
def history(hub: Hub, person: ViewedPerson, span: Span = "day", episodes: Limit = 100) -> History:
    with hub.database.read() as connection:
        return read_history(connection, person, span, hub.database.clock(), episodes)


@router.get("/people/{name}/device")
def device(hub: Hub, person: ViewedPerson) -> Device:
    with hub.database.read() as connection:
        return read_device(connection, person)


@router.post("/people/{name}/live", status_code=204)
def start_live_ecg(hub: Hub, identity: Viewer, person: ViewedPerson) -> None:
    """Ask the device for a minute of live ECG. Ask again to go on."""
    hub.audit_view(identity, person, "watch live ECG")
    hub.running.live.watch(person.name)
    if not hub.running.publish(
        topic_for(person.name, COMMAND), msgspec.json.encode(StreamLive(WATCH_S)), False
    ):
        raise HTTPException(503, "The hub has no connection to the broker")


@router.get("/people/{name}/live")
def read_live_ecg(hub: Hub, person: ViewedPerson, after: int = 0) -> list[LivePiece]:
    """The pieces whose number is above `after`."""
    return [
        LivePiece.model_validate(msgspec.structs.asdict(piece) | {"number": number})
        for number, piece in hub.running.live.after(person.name, after)
    ]


@router.get("/people/{name}/export/{table}.csv", response_class=StreamingResponse)
def export_csv(
    hub: Hub, identity: Viewer, name: Name, table: exports.Table, start: Moment = None, end: Moment = None
) -> StreamingResponse:
    selection = _select_for_export(hub, identity.name, name, table, start, end)
    attachment = _attachment(f"{selection.person.pseudonym}-{table}.csv")
    return StreamingResponse(exports.export_csv(selection, table), 200, attachment, "text/csv")


@router.get("/people/{name}/export/fhir.json", response_class=StreamingResponse)
def export_fhir_bundle(
    hub: Hub, identity: Viewer, name: Name, start: Moment = None, end: Moment = None
) -> StreamingResponse:
    selection = _select_for_export(hub, identity.name, name, "fhir", start, end)
    attachment = _attachment(f"{selection.person.pseudonym}-fhir.json")
    return StreamingResponse(export_fhir(selection), 200, attachment, "application/fhir+json")


@router.get("/alarms")
def list_alarms(
    hub: Hub, _: Viewer, unacknowledged: bool = False, offset: Offset = 0, limit: Limit = 50
) -> list[Episode]:
    """The newest first."""
    filters = [alarms.c.acknowledged_s.is_(None)] if unacknowledged else []
    with hub.database.read() as connection:
        return read_episodes(connection, *filters, offset=offset, limit=limit)


@router.get("/alarms/{alarm_id}")
def alarm(hub: Hub, identity: Viewer, alarm_id: AlarmId) -> AlarmDetail:
    with hub.database.read() as connection:
        detail = read_alarm(connection, alarm_id)
        person = find_person(connection, detail.name)
    hub.audit_view(identity, person)
    return detail


@router.post("/alarms/{alarm_id}/acknowledge", status_code=204)
def acknowledge(hub: Hub, identity: Carer, alarm_id: AlarmId, body: Note) -> None:
    commands.acknowledge(hub.database, alarm_id, body.note.strip(), identity.name, earlier=body.earlier)


def _select_for_export(
    hub: Context, actor: str, name: str, what: str, start: Moment, end: Moment
) -> exports.Selection:
    with hub.database.write() as connection:
        person = find_person(connection, name)
        audit(hub.database, connection, actor, "export", person, what)
    return exports.Selection(
        hub.database, person, start.timestamp() if start else 0, end.timestamp() if end else END_OF_TIME_S
    )


def _attachment(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}
