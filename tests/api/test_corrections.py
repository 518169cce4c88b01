"""Taking back mistakes in stored and inline traffic: `clear`, deletions, `known_at` and reused ids."""

import gzip
import time

import pytest

from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
)

PLAN = {
    "id": "A/1",
    "callsign": "TST1",
    "adep": "EHAM",
    "ades": "LEBL",
    "eobt": format_time("12:00"),
    "known_at": format_time("06:00"),
}
FPL = "(FPL-TST1-IS-A320/M-S/C-EHAM1200-N0450F370 DCT-LEBL0150-DOF/260819)"
DLA = "(DLA-TST1-EHAM1430-LEBL-DOF/260819)"
NEXT_DAY = "2026-08-20"
REPLAY = format_time("23:00")


def list_flights(client, as_of=None):
    query = {"start": format_time("00:00")} | ({"as_of": as_of} if as_of else {})
    return client.get("/flights", params=query).json()["flights"]


def post_message(client, text, clock):
    reply = client.post("/messages", content=text, params={"known_at": format_time(clock)})
    assert reply.json()["stored"] == 1


def count_entries(client, day="2026-08-19", **fields):
    client.put("/airspaces/test", json=build_feature_collection(build_sector("S", build_ring(0, 44, 8, 48))))
    period = {"start": format_time("12:00", day), "end": format_time("13:30", day)}
    reply = client.post("/counts", json={"airspace": "test", **period, **fields}).json()
    return sum(reply["sectors"][0]["entries"]), reply["rejected"]


def test_clear_unsets_a_stored_field_from_its_own_time_on_and_null_does_not(client, post):
    post("/flights", flights=[PLAN | {"ctot": format_time("16:00")}])
    post("/flights", flights=[{"id": "A/1", "ctot": None, "known_at": format_time("07:00")}])
    assert count_entries(client)[0] == 0
    assert count_entries(client, flights=[{"id": "A/1", "clear": ["ctot"]}])[0] == 1
    post("/flights", flights=[{"id": "A/1", "clear": ["ctot"], "known_at": format_time("08:00")}])
    assert list_flights(client) == [PLAN | {"known_at": format_time("08:00")}]
    assert list_flights(client, format_time("08:00"))[0]["ctot"] == format_time("16:00")


@pytest.mark.parametrize("name", ["id", "known_at", "slot"])
def test_clear_rejects_a_name_that_cannot_be_unset(name, post):
    [rejected] = post("/flights", flights=[PLAN | {"clear": [name]}])["rejected"]
    assert rejected["reason"].startswith("clear: a name is not one of callsign,")


def test_a_flight_whose_eobt_is_cleared_is_found_on_the_day_of_its_takeoff(client, post):
    post("/flights", flights=[PLAN | {"eobt": format_time("23:55")}])
    post("/flights", flights=[{"id": "A/1", "atot": format_time("00:10", NEXT_DAY)}])
    post("/flights", flights=[{"id": "A/1", "clear": ["eobt"]}])
    [flight] = client.get("/flights", params={"start": format_time("00:00", NEXT_DAY)}).json()["flights"]
    assert (flight["callsign"], "eobt" in flight) == ("TST1", False)


@pytest.mark.usefixtures("database_url")
def test_a_deleted_flight_is_gone_with_its_messages_but_stays_in_a_replay(client, post):
    point = {"time": format_time("15:00"), "lat": 50, "lon": 4, "fl": 300}
    post("/flights", flights=[PLAN | {"track": [point]}, PLAN | {"id": "B", "callsign": "TST2"}])
    post_message(client, DLA, "10:00")
    assert client.delete("/flights/A%2F1").status_code == 204
    assert [flight["id"] for flight in list_flights(client)] == ["B"]
    assert [flight["eobt"] for flight in list_flights(client, REPLAY)] == [format_time("12:00"), format_time("14:30")]
    assert client.delete("/flights/A%2F1").status_code == 404
    later_point = point | {"time": format_time("15:10")}
    post("/flights", flights=[{"id": "A/1", "track": [later_point]}])
    recreated = list_flights(client)[1]
    assert (recreated.keys(), recreated["track"]) == ({"id", "track", "known_at"}, [later_point])


@pytest.mark.parametrize(
    ("plan", "flight_id"),
    [
        (FPL, "TST1-EHAM-LEBL-20260819T1200"),
        ("-TITLE IFPL -ARCID TST1 -IFPLID AA00000007 -ADEP EHAM -ADES LEBL -EOBD 260819 -EOBT 1200", "AA00000007"),
    ],
)
def test_a_flight_that_only_messages_created_can_be_deleted(plan, flight_id, client):
    post_message(client, plan, "06:00")
    post_message(client, DLA, "10:00")
    assert client.delete(f"/flights/{flight_id}").status_code == 204
    assert list_flights(client) == []
    assert [flight["id"] for flight in list_flights(client, REPLAY)] == [flight_id]


def test_a_deletion_covers_items_dated_slightly_ahead(client, post):
    ahead, later = (format_iso_time(time.time() + seconds) for seconds in (200, 400))
    post("/flights", flights=[PLAN | {"known_at": ahead}])
    regulation = build_regulation("R", {"arrivals": "LEBL"}, "13:00", "15:00", rate_per_hour=20)
    regulation["periods"][0] |= {"start": ahead, "end": later}
    post("/regulations", regulations=[regulation | {"known_at": known_at} for known_at in (REPLAY, ahead)])
    before = format_iso_time(time.time() - 5)
    assert [client.delete(path).status_code for path in ("/flights/A/1", "/regulations/R")] == [204, 204]
    assert list_flights(client, later) == []
    replies = (client.get("/regulations", params=query).json() for query in ({"as_of": before}, {}, {"as_of": later}))
    assert [len(reply["regulations"]) for reply in replies] == [1, 0, 0]
    assert client.delete("/regulations/R").status_code == 404


@pytest.mark.usefixtures("database_url")
def test_weather_and_radar_are_deleted_by_time_and_restored_when_sent_again(client, post):
    now_s = time.time() // 1
    first, second = (format_iso_time(now_s - seconds) for seconds in (900, 600))
    reports = [{"airport": code, "time": at, "wind_kt": 9} for code in ("LEBL", "EHAM") for at in (first, second)]
    # Enough rows that some digests have their highest bit set.
    reports += [{"airport": "LEBL", "time": second, "wind_kt": 10 + index} for index in range(20)]
    frames = [{"time": at, "bbox": [0, 46, 4, 48], "dbz": [[10, 0], [45, 20]]} for at in (first, second)]
    traffic = client.app.state.service.traffic

    def count_items(as_of_s=None):
        snapshot = traffic.open_view(as_of_s or traffic.get_current_time_s()).get_snapshot()
        return len(snapshot.weather), len(snapshot.radar)

    for _ in range(2):
        post("/weather", weather=reports)
        post("/radar", radar=frames)
        assert count_items() == (24, 2)
        assert client.delete("/weather", params={"time": second, "airport": "bcn"}).status_code == 204
        assert client.delete("/radar", params={"start": first, "end": second}).status_code == 204
        assert (count_items(), count_items(now_s - 1)) == ((3, 1), (24, 2))
    assert client.delete("/radar", params={"time": first}).status_code == 404
    assert client.delete("/weather", params={"time": second, "airport": "LEBL"}).status_code == 404
    assert [client.delete(path).status_code for path in ("/radar", f"/weather?start={REPLAY}")] == [422, 422]


def test_items_known_more_than_five_minutes_ahead_are_rejected(client, post):
    ahead_s = time.time() + 7200
    times = [format_iso_time(ahead_s), format_iso_time(time.time() + 240)]
    for name, item in (
        ("flights", PLAN),
        ("regulations", build_regulation("R", {"arrivals": "LEBL"}, "13:00", "15:00", rate_per_hour=20)),
        ("weather", {"airport": "LEBL", "time": format_time("10:00"), "wind_kt": 3}),
    ):
        receipt = post(f"/{name}", **{name: [item | {"known_at": known_at} for known_at in times]})
        [rejected] = receipt["rejected"]
        assert (receipt["stored"], rejected["index"], rejected["input"]) == (1, 0, name)
        assert rejected["reason"] == "known_at: more than 5 minutes after the time of receipt"
    text = f"FF EHAMZPZX\n{time.strftime('%d%H%M', time.gmtime(ahead_s))} EUCHZMFP\n(DLA-TST1-EHAM1430-LEBL)"
    assert "in the future" in post("/messages", text=text, as_of=times[0])["rejected"][0]["reason"]
    assert client.post("/messages", content=DLA, params={"known_at": times[0]}).json()["field"] == "known_at"


def test_a_new_plan_is_never_merged_into_a_flight_that_has_landed(client, post):
    landed = PLAN | {"atot": format_time("12:14"), "aldt": format_time("14:00")}
    new_plan = PLAN | {"eobt": format_time("12:00", NEXT_DAY), "known_at": format_time("20:00")}
    takeoff = {"id": "A/1", "atot": format_time("12:20", NEXT_DAY), "known_at": format_time("12:21", NEXT_DAY)}
    entries, rejected = count_entries(client, flights=[takeoff, landed, new_plan])
    assert (entries, [item["index"] for item in rejected]) == (1, [0, 2])

    post("/flights", flights=[landed | {"eobt": format_time("23:00"), "atot": None, "aldt": None, "id": "B"}, landed])
    other = {"id": "B", "eobt": new_plan["eobt"], "cancelled": True}
    [rejected] = post("/flights", flights=[other, new_plan])["rejected"]
    assert (rejected["index"], rejected["reason"][:41]) == (1, "id: a flight with this id has landed; giv")
    assert count_entries(client)[0] == 1
    same_day_plan = PLAN | {"eobt": format_time("14:30")}
    period = {"start": format_time("14:30"), "end": format_time("17:00")}
    assert count_entries(client, flights=[same_day_plan], **period) == (1, [])
    assert post("/flights", flights=[landed, new_plan | {"clear": ["atot", "aldt"]}])["stored"] == 2
    assert count_entries(client, NEXT_DAY)[0] == 1


def test_a_flight_file_is_stored_with_its_clears_and_dropped_rows_are_reported(client):
    lines = [
        "id,adep,ades,eobt,ctot,known_at,clear",
        "A,EHAM,LEBL,2026-08-19 14:00,2026-08-19 18:00,,",
        "A,,,,,2026-08-19 11:00,ctot",
        "B,EHAM,LEBL,noon,,,",
    ]
    query = {"zone": "Europe/Paris", "known_at": format_time("06:00")}
    receipt = client.post("/flights", content=gzip.compress("\n".join(lines).encode()), params=query).json()
    assert receipt["stored"] == 2
    assert "eobt: not one date and time" in receipt["warnings"][0]
    assert list_flights(client, format_time("08:00"))[0]["ctot"] == format_time("16:00")
    assert count_entries(client, as_of=format_time("10:00"))[0] == 1
    receipt = client.post("/flights?zone=UTC", content="\n".join(lines)).json()
    assert "known from now on" in receipt["warnings"][-1]
    assert client.post("/flights", content="no flights").status_code == 422
