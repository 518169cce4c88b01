"""Ties and repeats across the upgrade from revision 0003. `tests/upgrade` checks a whole database of the release."""

import io

import msgspec
import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sectorcast.readers.messages import read_messages
from sectorcast.storage import tables
from sectorcast.storage.traffic.digest import compute_row_digests
from support.builders import build_flight_table, format_time, parse_clock_s

DAY = int(parse_clock_s("00:00") // 86400)
PLAN = {
    "id": "A",
    "callsign": "TST1",
    "adep": "EHAM",
    "ades": "LEBL",
    "eobt": format_time("12:00"),
    "known_at": format_time("06:00"),
}
TIED_UPDATES = [
    {"id": "A", "eobt": format_time("13:00"), "known_at": format_time("07:00")},
    {"id": "A", "eobt": format_time("01:00", "2026-08-20"), "known_at": format_time("07:00")},
]
SLOT_FIELDS = "-ARCID TST2 -ADEP EHAM -ADES LEBL -EOBD 260819 -EOBT 1200 -FILTIM 191000"
# Revision 0003 applied the SRM last, whatever the order of receipt.
TIED_MESSAGES = f"-TITLE SRM {SLOT_FIELDS} -NEWCTOT 1230\n\n-TITLE SAM {SLOT_FIELDS} -CTOT 1300"


def build_flight_rows(updates, tie_keys):
    """Revision 0003 ordered ties by `digest ^ hash(id)`."""
    rows = build_flight_table(*updates)
    return rows.with_columns(digest=pl.Series(tie_keys, dtype=pl.UInt64) ^ rows["id"].hash())


def build_message_rows(text):
    rows = [
        {"known_s": message.known_s, "callsign": message.callsign, "content": msgspec.msgpack.encode(message)}
        for message in read_messages(text, parse_clock_s("11:00")).flights
    ]
    return pl.DataFrame(rows).with_columns(digest=pl.col("content").hash())


@pytest.fixture
def client(make_client, database_url):
    """A service on a database that was at revision 0003, in which the first of `TIED_UPDATES` won."""
    rows = build_flight_rows([PLAN, *TIED_UPDATES], [2**40, 2**63 + 2**50, 2**50])
    # The flight is in two partitions, which list its updates in different orders.
    partitions = {
        ("flights", DAY): rows,
        ("flights", DAY + 1): rows.reverse(),
        ("messages", DAY): build_message_rows(TIED_MESSAGES),
    }
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "sectorcast_migrations:")
        command.upgrade(config, "0003")
        connection.execute(tables.flight_days.insert(), [{"id": b"A", "day": DAY}, {"id": b"A", "day": DAY + 1}])
        for (kind, day), table in partitions.items():
            content = table.write_ipc(None).getvalue()
            connection.execute(tables.pages.insert().values(kind=kind, day=day, created_ms=1, last_batch=1))
            connection.execute(tables.batches.insert().values(kind=kind, day=day, number=1, content=content))
    return make_client(database_url=database_url)


def get_times(client):
    flights = client.get("/flights", params={"as_of": format_time("11:00")}).json()["flights"]
    json_flight, message_flight = sorted(flights, key=lambda flight: flight["callsign"])
    return json_flight["eobt"], message_flight["ctot"]


def test_ties_keep_their_winner_until_a_new_update_arrives(client, post):
    assert get_times(client) == (format_time("13:00"), format_time("12:30"))

    post("/flights", flights=[TIED_UPDATES[1]])
    post("/messages", messages=[TIED_MESSAGES], as_of=format_time("11:00"))
    assert get_times(client) == (format_time("13:00"), format_time("12:30"))

    post("/flights", flights=[TIED_UPDATES[0] | {"eobt": format_time("14:00")}])
    post("/messages", messages=[f"-TITLE SAM {SLOT_FIELDS} -CTOT 1245"], as_of=format_time("11:00"))
    assert get_times(client) == (format_time("14:00"), format_time("12:45"))


def test_no_polars_hash_remains(client, database_url):
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as connection:
        contents = connection.scalars(sa.select(tables.batches.c.content)).all()
    assert len(contents) == 3
    for content in contents:
        rows = pl.read_ipc(io.BytesIO(content))
        assert rows["digest"].to_list() == compute_row_digests(rows.drop("digest", "sequence")).tolist()
