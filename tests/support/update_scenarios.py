"""Random flight updates and messages, and a plain-Python oracle for what they merge to."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

DAY_START = datetime.fromisoformat("2026-08-19T00:00Z")
COMPARED_FIELDS = ("eobt", "registration", "aircraft_type", "ctot", "atot", "aldt", "cancelled", "track")
# Few distinct times, so that ties are common. The flights straddle midnight, so that they change partition.
KNOWN_MINUTES = (605, 725, 845, 1505)
EOBT_MINUTES = (1390, 1410, 1430, 1450, 1470)
AS_OF_MINUTES = (610, 730, 850, 1490, 1510, 1800)


class Event(NamedTuple):
    """A JSON update, or a message of the kind `title`. `fields` holds what it states."""

    flight_id: str
    known_at: datetime
    fields: dict
    title: str | None = None

    def to_json(self):
        update = {"id": self.flight_id, "known_at": self.known_at} | self.fields
        if "track" in update:
            update["track"] = [
                {"time": time.isoformat(), "lat": lat, "lon": 4.0, "fl": 300.0} for time, lat in update["track"]
            ]
        return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in update.items()}

    def to_message(self):
        eobt = self.fields.get("eobt", to_time(EOBT_MINUTES[0]))
        text = (
            f"-TITLE {self.title} -ARCID T{self.flight_id[-4:]} -IFPLID {self.flight_id} -ADEP EHAM -ADES LEBL "
            f"-EOBD {eobt:%y%m%d} -EOBT {eobt:%H%M} -FILTIM {self.known_at:%d%H%M}"
        )
        if ctot := self.fields.get("ctot"):
            text += f" -CTOD {ctot:%y%m%d} -CTOT {ctot:%H%M}"
        return text


def to_time(minutes):
    return DAY_START + timedelta(minutes=minutes)


def generate_events(rng, flight_count):
    """Return each flight's plan and further events, with repeats, shuffled into an order of receipt."""
    events = []
    for number in range(flight_count):
        flight_id = f"AA{number:08}"
        plan = {"callsign": f"T{number:04}", "adep": "EHAM", "ades": "LEBL", "eobt": to_time(EOBT_MINUTES[0])}
        flight_events = [Event(flight_id, to_time(300), plan)]
        flight_events += [_generate_event(rng, flight_id) for _ in range(rng.randint(2, 10))]
        events += flight_events + rng.choices(flight_events, k=3)
    rng.shuffle(events)
    return events


def _generate_event(rng, flight_id):
    known_at = to_time(rng.choice(KNOWN_MINUTES))
    eobt = to_time(rng.choice(EOBT_MINUTES))
    point_minutes = sorted(rng.sample([1485, 1490, 1495, 1520], 2))
    title, fields = rng.choice(
        [
            (None, {"eobt": eobt}),
            (None, {"registration": rng.choice(["PHAAA", "PHBBB"])}),
            (None, {"registration": "PHCCC", "aircraft_type": rng.choice(["A320", "B738"])}),
            (None, {"cancelled": rng.choice([True, False])}),
            (None, {"atot": to_time(rng.choice([1480, 1500]))}),
            (None, {"aldt": to_time(rng.choice([1400, 1600]))}),
            # Two slightly different positions per time, both on a feasible track.
            (None, {"track": [(to_time(time), 0.03 * time + rng.choice([0, 0.001])) for time in point_minutes]}),
            (None, {"clear": rng.choice([["track"], ["ctot", "registration"], ["atot", "aldt", "cancelled"]])}),
            (None, {"clear": ["track"], "track": [(to_time(point_minutes[0]), 44.5)]}),
            ("IDLA", {"eobt": eobt}),
            ("ICNL", {"cancelled": True}),
            # Later than every EOBT, so that no delay makes the flight miss the slot.
            ("SAM", {"eobt": eobt, "ctot": to_time(rng.choice([1520, 1540]))}),
            ("SLC", {"eobt": eobt, "ctot": None}),
        ]
    )
    return Event(flight_id, known_at, fields, title)


def compute_expected_flights(events, as_of):
    """Return the compared fields by flight id, and the ids of the flights whose landing is ignored."""
    distinct_events = []
    for event in events:
        if event.known_at < as_of and event not in distinct_events:
            distinct_events.append(event)
    flights = defaultdict(dict)
    tracks = defaultdict(dict)
    cancelled_plans = set()
    for event in sorted(distinct_events, key=lambda event: event.known_at):
        for name in event.fields.get("clear", ()):
            flights[event.flight_id].pop(name, None)
            if name == "track":
                tracks[event.flight_id].clear()
        flights[event.flight_id] |= event.fields
        tracks[event.flight_id] |= event.fields.get("track", [])
        if event.title == "ICNL":
            cancelled_plans.add(event.flight_id)
        if event.title == "SAM":
            flights[event.flight_id]["cancelled"] = event.flight_id in cancelled_plans
    ignored_landing_ids = set()
    for flight_id, flight in flights.items():
        flight["track"] = sorted(point for point in tracks[flight_id].items() if point[0] < as_of)
        for name in ("atot", "aldt"):
            if name in flight and flight[name] >= as_of:
                del flight[name]
        if "atot" in flight and "aldt" in flight and flight["aldt"] < flight["atot"]:
            del flight["aldt"]
            ignored_landing_ids.add(flight_id)
    expected = {key: {name: flight.get(name) for name in COMPARED_FIELDS} for key, flight in flights.items()}
    return expected, ignored_landing_ids


def to_compared_fields(flights):
    """Convert a flight table to the form that `compute_expected_flights` returns."""
    assert flights["id"].is_unique().all()
    compared = {}
    for row in flights.iter_rows(named=True):
        row["track"] = [(point["time"], point["lat"]) for point in row["track"] or ()]
        compared[row["id"]] = {name: row[name] for name in COMPARED_FIELDS}
    return compared
