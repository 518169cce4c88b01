"""Storage, inline requests, files and training must merge the same updates to the same flights."""

import itertools
import json
import random

import msgspec
import polars as pl
import pytest

from sectorcast.domain.navdata import EMPTY_NAVDATA
from sectorcast.readers.flight_files import read_flights
from sectorcast.readers.messages import read_messages
from sectorcast.schemas.common import TrafficRequest
from sectorcast.services.inputs.dataframe_decoding import read_flight_dataframe
from sectorcast.services.inputs.file_source import FileTrafficSource
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.services.inputs.stored_source import StoredTrafficSource
from sectorcast.settings import Settings
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import FlightTimeFilter, UpdateLog
from sectorcast.storage.database import open_database
from sectorcast.storage.reference import ReferenceRepository
from sectorcast.storage.traffic.export import iter_daily_updates
from sectorcast.storage.traffic.repository import TrafficRepository
from sectorcast_train.data.files import build_file_archive
from support.builders import build_feature_collection, build_flight_table, build_ring, build_sector
from support.commands import run_command
from support.update_scenarios import (
    AS_OF_MINUTES,
    Event,
    compute_expected_flights,
    generate_events,
    to_compared_fields,
    to_time,
)

START_S = to_time(0).timestamp()
END_S = to_time(2 * 1440).timestamp()
FLIGHT_ID = "AA00000001"
PLAN = Event(FLIGHT_ID, to_time(360), {"callsign": "T0001", "adep": "EHAM", "ades": "LEBL", "eobt": to_time(750)})
REGISTRATION = Event(FLIGHT_ID, to_time(665), {"registration": "PHAAA"})


def list_updates(events):
    return [event.to_json() for event in events if not event.title]


def join_messages(events):
    return "\n\n".join(event.to_message() for event in events if event.title)


def parse_messages(events):
    messages = read_messages(join_messages(events), END_S)
    assert not messages.rejected
    return messages


class Database:
    """Two workers on one database: one writes, the other reads."""

    def __init__(self, url):
        self.engine = open_database(Settings(database_url=url))
        self._writer = TrafficRepository(self.engine)
        self._reader = TrafficRepository(self.engine)

    def store(self, events):
        """Store `events` in their order. The reader polls after each write, so that it has to merge incrementally."""
        for is_message, group in itertools.groupby(events, lambda event: bool(event.title)):
            if is_message:
                self._writer.add_messages(parse_messages(list(group)), (), (), None)
            else:
                self._writer.add_flights(build_flight_table(*list_updates(group)))
            self._reader.open_view(END_S, FlightTimeFilter(START_S, END_S)).get_flights()

    def open_source(self, as_of):
        return StoredTrafficSource(as_of.timestamp(), self._reader, ReferenceRepository(self.engine))


@pytest.fixture
def database(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'traffic.db'}")
    yield database
    database.engine.dispose()


def resolve_flights(source, inline_events=()):
    """Return the flights that a forecast would get, and the warnings."""
    body = {"flights": list_updates(inline_events)}
    if text := join_messages(inline_events):
        body["messages"] = [text]
    inline = InlineInputs.from_request(msgspec.json.decode(msgspec.json.encode(body), type=TrafficRequest))
    resolved = resolve_inputs(source, inline, FlightTimeFilter(START_S, END_S), require_trajectory=False)
    assert not resolved.diagnostics.rejected
    return to_compared_fields(resolved.snapshot.flights), resolved.diagnostics.warnings


def resolve_inline(events, as_of):
    return resolve_flights(InMemoryTrafficSource(as_of.timestamp(), UpdateLog(), ReferenceData()), events)


def resolve_files(events, as_of):
    table = build_flight_table(*list_updates(events))
    messages = parse_messages(events)
    return resolve_flights(FileTrafficSource(as_of.timestamp(), table, messages, (), ReferenceData(), EMPTY_NAVDATA))


def read_training_files(events, directory):
    message_file = directory / "messages.txt"
    message_file.write_text(join_messages(events))
    table = build_flight_table(*list_updates(events))
    archive = build_file_archive(directory, ["flights"], [table], None, [message_file])
    return UpdateLog(archive.partitions.read_updates(START_S, END_S))


def assert_matches_oracle(result, events, as_of):
    flights, warnings = result
    expected, ignored_landing_ids = compute_expected_flights(events, as_of)
    assert flights == expected
    assert len(warnings) == (1 if ignored_landing_ids else 0)
    if ignored_landing_ids:
        assert warnings[0].startswith(f"aldt was ignored for {len(ignored_landing_ids)} flight")


def assert_training_matches_oracle(update_log, events, as_of):
    flights = to_compared_fields(update_log.flights_at(as_of.timestamp()))
    expected, _ = compute_expected_flights(events, as_of)
    assert flights == expected


@pytest.mark.parametrize("seed", range(2))
def test_every_interface_merges_random_updates_as_the_oracle_does(seed, database, tmp_path):
    # A request or a set of files lists its updates before its messages.
    events = sorted(generate_events(random.Random(seed), flight_count=40), key=lambda event: bool(event.title))
    messages = [event for event in events if event.title]
    database.store(events[: -len(messages)])
    as_of_times = [to_time(minutes) for minutes in AS_OF_MINUTES]
    for as_of in as_of_times:
        assert_matches_oracle(resolve_inline(events, as_of), events, as_of)
        assert_matches_oracle(resolve_files(events, as_of), events, as_of)
        assert_matches_oracle(resolve_flights(database.open_source(as_of), messages), events, as_of)
    database.store(messages)
    training_from_files = read_training_files(events, tmp_path)
    for as_of in as_of_times:
        assert_matches_oracle(resolve_flights(database.open_source(as_of)), events, as_of)
        assert_training_matches_oracle(training_from_files, events, as_of)


def test_storage_merges_interleaved_updates_and_messages_as_the_oracle_does(database_url):
    database = Database(database_url)
    events = generate_events(random.Random(7), flight_count=10)
    database.store(events)
    training = UpdateLog(pl.concat(iter_daily_updates(database.engine)))
    for as_of in map(to_time, reversed(AS_OF_MINUTES)):
        assert_matches_oracle(resolve_flights(database.open_source(as_of)), events, as_of)
        assert_training_matches_oracle(training, events, as_of)
    database.engine.dispose()


def build_message(title, known_minutes, **fields):
    return Event(FLIGHT_ID, to_time(known_minutes), {"eobt": to_time(750)} | fields, title)


def build_update(known_minutes, **fields):
    return Event(FLIGHT_ID, to_time(known_minutes), fields)


@pytest.mark.parametrize(
    ("events", "expected_fields", "warning_count"),
    [
        ([build_message("IDLA", 605, eobt=to_time(870)), REGISTRATION], {"eobt": to_time(870)}, 0),
        ([build_message("ICNL", 605), build_update(300, cancelled=False), REGISTRATION], {"cancelled": True}, 0),
        ([build_update(500, ctot=to_time(800)), build_message("SLC", 605), REGISTRATION], {"ctot": None}, 0),
        (
            [build_update(765, atot=to_time(764)), build_update(775, aldt=to_time(660))],
            {"atot": to_time(764), "aldt": None},
            1,
        ),
        ([build_update(605, registration=name) for name in ("PHA", "PHB")], {"registration": "PHB"}, 0),
        ([build_update(605, registration=name) for name in ("PHB", "PHA", "PHB")], {"registration": "PHA"}, 0),
    ],
    ids=["delay", "cancellation", "withdrawn-slot", "landing-before-takeoff", "tie", "tie-with-repeat"],
)
def test_known_cases_in_every_interface(events, expected_fields, warning_count, database):
    events = [PLAN, *events]
    as_of = to_time(900)
    database.store(events)
    results = resolve_flights(database.open_source(as_of)), resolve_inline(events, as_of), resolve_files(events, as_of)
    for flights, warnings in results:
        assert {name: flights[FLIGHT_ID][name] for name in expected_fields} == expected_fields
        assert len(warnings) == warning_count


def test_files_and_dataframes_apply_clear_and_report_conflicts(tmp_path):
    updates = [
        PLAN,
        build_update(400, ctot=to_time(1300)),
        build_update(500, clear=["ctot"]),
        build_update(775, aldt=to_time(660)),
        build_update(765, atot=to_time(764)),
        Event(FLIGHT_ID, to_time(1400), PLAN.fields | {"eobt": to_time(750 + 1440)}),
    ]
    frame = pl.concat(build_flight_table(update) for update in list_updates(updates))
    frame.write_parquet(tmp_path / "updates.parquet")
    file = read_flights(tmp_path / "updates.parquet")
    decoded = read_flight_dataframe(frame, EMPTY_NAVDATA)
    assert [(group.reason[:37], group.first_rows) for group in file.dropped] == [
        ("id: a flight with this id has landed;", (6,))
    ]
    assert [item.index for item in decoded.rejected] == [5]
    for table in (file.updates, decoded.table):
        assert UpdateLog(table).final_flights["eobt", "ctot", "aldt"].rows() == [(to_time(750), None, None)]

    sectors = build_feature_collection(build_sector("S", build_ring(0, 44, 8, 48)))
    (tmp_path / "sectors.geojson").write_text(json.dumps(sectors))
    output = run_command(f"count {tmp_path / 'updates.parquet'} --airspace {tmp_path / 'sectors.geojson'}")
    assert pl.read_csv(output.encode())["entries"].sum() == 1
