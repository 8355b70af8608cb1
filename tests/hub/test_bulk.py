from sqlalchemy import select

from pulsegate.hub.store.bulk import copy_rows
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.schema import metadata


def test_every_value_comes_back_the_same_from_postgresql_and_sqlite(site, postgres, tmp_path):
    device = site.speaker()
    device.risk(0)  # Leaves a gap.
    awkward = "'\"\\ %s :rows ü😀"
    site.hear(*device.logs(100, 60, ("af", 5, 50)), device.alarm(kind=awkward), device.risk(2, awkward))
    site.hear(device.vitals(heart_rate_bpm=1 / 3, rmssd_ms=1e-300), device.status(), ("x", b"\xff\0"))
    assert site.episodes() and site.person().reasons[0].code == awkward

    def read_all(database):
        with database.read() as connection:
            return [connection.execute(select(each).order_by(*each.primary_key)).all() for each in tables]

    tables, source = metadata.sorted_tables, site.database
    with Database(postgres.new_database()) as first, Database(tmp_path / "copy.db") as second:
        for target in (first, second):
            with source.read() as reading, target.write() as writing:
                for table in tables:
                    writing.execute(table.delete())
                    copy_rows(reading, writing, table)
            assert read_all(target) == read_all(site.database)
            source = target
