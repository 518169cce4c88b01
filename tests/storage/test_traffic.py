import itertools
import random
import threading
import time

import pytest

from sectorcast.storage.traffic import partitions
from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
)

pytestmark = pytest.mark.usefixtures("database_url")
PLAN = {
    "id": "A",
    "callsign": "TST1",
    "adep": "EHAM",
    "ades": "LEBL",
    "eobt": format_time("12:00"),
    "known_at": format_time("06:00"),
}
NEXT_DAY = "2026-08-20"


def get_flights(client, clock="23:00", day="2026-08-19", **query):
    reply = client.get("/flights", params={"as_of": format_time(clock, day), **query})
    assert reply.status_code == 200, reply.text
    return reply.json()["flights"]


def build_point(clock, lat):
    return {"time": format_time(clock), "lat": lat, "lon": 4.0, "fl": 300.0}


def test_the_latest_update_wins_per_field_and_a_replay_includes_only_what_was_known(client, post):
    delayed = {"id": "A", "eobt": format_time("12:30"), "known_at": format_time("10:00")}
    stale = {"id": "A", "eobt": format_time("11:00"), "registration": "PHAAA", "known_at": format_time("07:00")}
    departed = {"id": "A", "atot": format_time("12:45"), "known_at": format_time("12:40")}
    for update in (departed, delayed, PLAN, stale):
        post("/flights", flights=[update])
    assert get_flights(client) == [PLAN | stale | delayed | departed]
    assert get_flights(client, "06:00") == []
    assert get_flights(client, "06:01") == [PLAN]
    assert get_flights(client, "10:00") == [PLAN | stale]
    assert "atot" not in get_flights(client, "12:45")[0]
    assert get_flights(client, "12:46")[0]["atot"] == format_time("12:45")


def test_arrival_order_matters_only_for_ties_and_repeats_never(client, post):
    updates = [
        PLAN,
        {"id": "A", "registration": "PHAAA", "known_at": format_time("07:00")},
        {"id": "A", "registration": "PHBBB", "known_at": format_time("07:00")},
        {"id": "A", "eobt": format_time("23:50"), "known_at": format_time("08:00")},
        {"id": "A", "atot": format_time("00:05", NEXT_DAY), "known_at": format_time("00:06", NEXT_DAY)},
        {"id": "A", "cancelled": False, "known_at": format_time("09:00")},
    ]
    orders = [random.Random(seed).sample(updates * 2, 12) for seed in range(20)]
    for step in zip(*orders, strict=True):
        post("/flights", flights=[update | {"id": f"F{number}"} for number, update in enumerate(step)])
        get_flights(client, "01:00", NEXT_DAY)
    result = get_flights(client, "01:00", NEXT_DAY)
    assert [(f["eobt"], f["atot"], f["ades"], f["cancelled"]) for f in result] == [
        (format_time("23:50"), format_time("00:05", NEXT_DAY), "LEBL", False)
    ] * 20
    # The two registrations have equal `known_at`, so the one that was first received later wins.
    received = [list(dict.fromkeys(u["registration"] for u in order if "registration" in u)) for order in orders]
    expected = {f"F{number}": registrations[-1] for number, registrations in enumerate(received)}
    assert {flight["id"]: flight["registration"] for flight in result} == expected


def test_a_flight_moved_by_days_is_found_once_on_its_new_day(client, post):
    post(
        "/flights",
        flights=[PLAN, {"id": "A", "eobt": format_time("09:00", "2026-08-26"), "known_at": format_time("07:00")}],
    )
    assert get_flights(client) == []
    assert get_flights(client, "06:30") == [PLAN]
    [moved] = get_flights(client, start=format_time("00:00", "2026-08-26"))
    assert moved["callsign"] == "TST1"
    assert get_flights(client, id="A") == [moved]


def test_track_points_accumulate_and_a_later_update_replaces_a_point(client, post):
    for known_clock, track in (
        ("12:31", [build_point("12:30", 50), build_point("12:20", 51.5)]),
        ("12:21", [build_point("12:20", 51)]),
    ):
        post("/flights", flights=[{"id": "A", "track": track, "known_at": format_time(known_clock)}])
    post("/flights", flights=[PLAN])
    assert get_flights(client)[0]["track"] == [build_point("12:20", 51.5), build_point("12:30", 50)]
    assert get_flights(client, "12:25")[0]["track"] == [build_point("12:20", 51)]


def test_another_worker_reads_an_update_immediately_even_if_its_clock_is_behind(make_client, database_url, monkeypatch):
    writer, reader = (make_client(database_url=database_url) for _ in range(2))
    plan = {"id": "A", "adep": "EHAM", "ades": "LEBL", "eobt": format_iso_time(time.time())}
    behind_s = time.time() - 60
    for number in range(40):
        if number == 20:
            monkeypatch.setattr(partitions.time, "time", lambda: behind_s)
        assert writer.post("/flights", json={"flights": [plan | {"taxi_min": number}]}).status_code == 200
        if number % 7 == 0:
            assert reader.get("/flights").json()["flights"][0]["taxi_min"] == number
    with writer.app.state.service.database.connect() as connection:
        assert connection.exec_driver_sql("select count(*) from batches").scalar() == 1 + 8


def test_concurrent_writers_lose_no_update(make_client, database_url):
    clients = [make_client(database_url=database_url) for _ in range(3)]

    def post_and_poll(client, name):
        for number in range(4):
            client.post("/flights", json={"flights": [PLAN | {"id": f"{name}{number}"}]})
            get_flights(client)

    threads = [threading.Thread(target=post_and_poll, args=pair) for pair in zip(clients, "ABC", strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(get_flights(client)) for client in clients] == [12] * 3


def test_an_invalid_item_is_rejected_and_the_others_are_stored(client, post):
    plan_with_nul = PLAN | {"id": "N\0L"}
    receipt = post(
        "/flights", flights=[PLAN | {"eobt": "noon"}, plan_with_nul, 7, {"id": "B", "aldt": format_time("13:00")}]
    )
    assert (receipt["stored"], [item["index"] for item in receipt["rejected"]]) == (2, [0, 2])
    assert get_flights(client) == [plan_with_nul] == get_flights(client, id="N\0L")
    for query, field in (
        ({"as_of": "noon"}, "as_of"),
        ({"start": format_time("12:00"), "end": format_time("11:00")}, "end"),
    ):
        assert client.get("/flights", params=query).json()["field"] == field


def test_updates_without_known_at_apply_in_request_order(client, post):
    now = format_iso_time(time.time())
    post("/flights", flights=[{"id": "A", "eobt": now, "taxi_min": minutes} for minutes in (5, 9, 7)])
    assert client.get("/flights").json()["flights"][0]["taxi_min"] == 7


def test_an_id_reused_on_too_many_days_is_rejected(post):
    receipts = [
        post("/flights", flights=[PLAN | {"eobt": format_time("12:00", f"2026-09-{day:02}")}]) for day in range(1, 12)
    ]
    assert [receipt["stored"] for receipt in receipts] == [1] * 10 + [0]
    assert "an id of its own" in receipts[-1]["rejected"][0]["reason"]


def test_the_last_version_of_a_regulation_is_returned_until_a_week_after_its_end(client, post):
    def build_version(rate, known_clock):
        return build_regulation("R\0", {"arrivals": "LEBL"}, "13:00", "15:00", rate_per_hour=rate) | {
            "known_at": format_time(known_clock)
        }

    def get_rates(clock, day="2026-08-19"):
        result = client.get("/regulations", params={"as_of": format_time(clock, day)}).json()["regulations"]
        return [item["periods"][0]["rate_per_hour"] for item in result]

    receipt = post("/regulations", regulations=[build_version(20, "10:00"), {"id": "X"}, build_version(30, "09:00")])
    assert (receipt["stored"], receipt["rejected"][0]["index"]) == (2, 1)
    assert [get_rates(clock) for clock in ("09:00", "09:30", "11:00")] == [[], [30], [20]]
    assert (get_rates("14:00", "2026-08-26"), get_rates("16:00", "2026-08-26")) == ([20], [])
    post("/regulations", regulations=[build_version(20, "10:00") | {"cancelled": True, "periods": []}])
    assert (get_rates("09:30"), get_rates("11:00")) == ([30], [])


def test_weather_is_known_from_its_own_time(client, post):
    texts = ["LEBL 192330Z 20012KT 9999 FEW030", "TAF LEBL 191700Z 1918/2024 27025KT 9999 SCT030", "invalid"]
    out_of_range = {"airport": "LEBL", "time": "0001-01-01T00:00:00+10:00", "wind_kt": 3}
    reason = post("/weather", weather=[out_of_range])["rejected"][0]["reason"]
    assert reason.startswith("time: ")
    assert "not between the years" in reason
    for _ in range(2):
        receipt = post("/weather", weather=[{"text": text} for text in texts], as_of=format_time("23:40"))
    assert (receipt["stored"], receipt["rejected"][0]["index"]) == (2, 2)

    def get_winds(clock, day="2026-08-19"):
        query = {"as_of": format_time(clock, day), "airport": "BCN"}
        return [row["wind_kt"] for row in client.get("/weather", params=query).json()["weather"]]

    assert [get_winds("17:00"), get_winds("18:00"), get_winds("01:00", NEXT_DAY), get_winds("20:00", NEXT_DAY)] == [
        [],
        [25],
        [25, 12],
        [25],
    ]


def test_old_data_is_deleted_only_if_a_retention_period_is_set(make_client, database_url):
    client = make_client(database_url=database_url)
    retention_client = make_client(database_url=database_url, retention_days=3)
    now_s = time.time()
    old = PLAN | {"eobt": format_iso_time(now_s - 5 * 86400), "known_at": format_iso_time(now_s - 6 * 86400)}
    period = {"start": old["known_at"], "end": old["eobt"]}
    regulation = {"id": "R", "location": {"fix": "X"}, "periods": [period], "known_at": old["known_at"]}
    client.post("/flights", json={"flights": [old, {"id": "new", "eobt": format_iso_time(now_s - 2 * 86400)}]})
    client.post("/regulations", json={"regulations": [regulation]})

    def get_stored():
        starts = [format_iso_time(now_s - days * 86400) for days in (6, 2.5)]
        replies = [client.get("/flights", params={"start": start}).json() for start in starts]
        flight_ids = [flight["id"] for reply in replies for flight in reply["flights"]]
        return flight_ids, len(client.get("/regulations").json()["regulations"])

    client.app.state.service.delete_expired_data()
    assert get_stored() == (["A", "new"], 1)
    retention_client.app.state.service.delete_expired_data()
    assert get_stored() == (["new"], 0)
    client.post("/flights", json={"flights": [old | {"id": "B"}]})
    assert get_stored()[0] == ["B", "new"]


def add_aftn_header(clock, text):
    return f"FF EHAMZPZX\n19{clock} EUCHZMFP\n{text}"


FPL = "(FPL-TST1-IS-A320/M-S/C-EHAM2350-N0450F370 AAAAA UZ1 CCCCC ZZ9 DDDDD-LEBL0150-DOF/260819)"
NAVDATA = "name,lat,lon,airway\nAAAAA,50,4,UZ1\nBBBBB,47,3,UZ1\nCCCCC,44,2.5,UZ1\nDDDDD,43,2.4,\nBAD,99,0,\n"


def post_messages(client, text, **query):
    reply = client.post("/messages", content=text, params={"as_of": format_time("23:59"), **query})
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_messages_create_one_flight_across_midnight_in_any_order(client):
    stored = client.put("/navdata", content=NAVDATA).json()
    assert (stored["fixes"], stored["airways"], len(stored["warnings"])) == (4, 1, 1)
    assert client.put("/navdata", content=client.get("/navdata").text).json()["version"] == stored["version"]
    texts = [
        add_aftn_header("1800", FPL),
        add_aftn_header("2300", "(DLA-TST1-EHAM0020-LEBL-DOF/260819)"),
        add_aftn_header("2310", "(CHG-TST1-EHAM0020-LEBL-DOF/260820-9/B738/M)"),
    ]
    for step in zip(*itertools.permutations(texts), strict=True):
        post_messages(client, "\n".join(text.replace("TST1", f"TST{number}") for number, text in enumerate(step * 2)))
        get_flights(client, "23:30")
    post_messages(client, texts[0])
    result = get_flights(client, "23:30")
    assert [(f["eobt"], f["aircraft_type"]) for f in result] == [(format_time("00:20", NEXT_DAY), "B738")] * 12
    assert [p["name"] for p in result[0]["route"] if "name" in p] == ["AAAAA", "BBBBB", "CCCCC", "DDDDD"]
    assert [f["eobt"] for f in get_flights(client, "22:00")] == [format_time("23:50")] * 12
    assert client.delete("/navdata").status_code == 204
    assert client.get("/navdata").status_code == 404


def test_an_untimed_cancellation_applies_even_if_its_plan_is_received_later_and_twice(client):
    for text in ("(CNL-TST1-EHAM2350-LEBL-DOF/260819)", FPL, FPL):
        post_messages(client, text)
    [flight] = client.get("/flights", params={"start": format_time("00:00")}).json()["flights"]
    assert flight["cancelled"]
    assert get_flights(client, "23:59") == []


def test_messages_apply_to_flights_posted_as_json(client, post):
    text = (
        add_aftn_header("1000", "(DLA-TST1-EHAM1240-LEBL-DOF/260819)") + "\n\n(DLA-TST1)\n\nLEBL 191030Z 20012KT 9999"
    )
    receipt = post("/messages", messages=[text], as_of=format_time("11:00"))
    assert receipt["counts"] == {"dla": 1, "metar": 1}
    assert receipt["rejected"][0]["index"] == 1
    post("/flights", flights=[PLAN, {"id": "A", "atot": format_time("12:55"), "known_at": format_time("12:56")}])
    assert [(f["id"], f["eobt"], f["atot"]) for f in get_flights(client)] == [
        ("A", format_time("12:40"), format_time("12:55"))
    ]
    post("/flights", flights=[{"id": "A", "eobt": format_time("12:45"), "known_at": format_time("11:00")}])
    assert get_flights(client)[0]["eobt"] == format_time("12:45")
    assert client.post("/messages", content="a\0b").status_code == 422


def test_the_known_at_parameter_overrides_the_time_of_a_message(client):
    post_messages(client, add_aftn_header("1800", FPL), known_at=format_time("20:00"))
    assert (len(get_flights(client, "19:00")), len(get_flights(client, "20:01"))) == (0, 1)


def test_a_revision_received_before_its_program_still_inherits_the_earlier_periods(client):
    def build_advisory(airport, signed, arrivals, rates):
        return (
            f"ATCSCC ADVZY 007 {airport} 08/19/2026 CDM\nMESSAGE:\nCTL ELEMENT: {airport}\n"
            f"ARRIVALS ESTIMATED FOR: {arrivals}\nCUMULATIVE PROGRAM PERIOD: 19/1400Z - 19/1659Z\n"
            f"PROGRAM RATE: {rates}\nSIGNATURE:\n26/08/19 {signed}\n"
        )

    versions = [("12:00", "19/1400Z - 19/1659Z", "20/24/30"), ("13:00", "19/1600Z - 19/1659Z", "12")]
    for airport, order in (("BOS", (0, 1, 0)), ("JFK", (1, 0)), ("SFO", (1, 0, 1))):
        for index in order:
            post_messages(client, build_advisory(airport, *versions[index]))
    result = client.get("/regulations", params={"as_of": format_time("13:30")}).json()["regulations"]
    assert [[period["rate_per_hour"] for period in program["periods"]] for program in result] == [[20, 24, 12]] * 3


def test_of_regulation_versions_with_equal_known_at_the_later_wins_unless_it_is_a_repeat(client, post):
    rates_by_id = {"A": (20, 30, 30), "B": (30, 20, 20), "C": (20, 30, 20), "D": (30, 20, 30)}
    for step in range(3):
        versions = [
            build_regulation(name, {"arrivals": "LEBL"}, "13:00", "15:00", rate_per_hour=rates[step])
            for name, rates in rates_by_id.items()
        ]
        post("/regulations", regulations=[version | {"known_at": format_time("10:00")} for version in versions])
    result = client.get("/regulations", params={"as_of": format_time("11:00")}).json()["regulations"]
    assert [regulation["periods"][0]["rate_per_hour"] for regulation in result] == [30, 20, 30, 20]


def test_weather_reports_of_one_time_are_returned_in_order_of_first_receipt(client, post):
    for wind_kt in (30, 10, 20, 30):
        post("/weather", weather=[{"airport": "LEBL", "time": format_time("10:00"), "wind_kt": wind_kt}])
    result = client.get("/weather", params={"as_of": format_time("11:00")}).json()["weather"]
    assert [row["wind_kt"] for row in result] == [30, 10, 20]


def test_untimed_messages_of_one_request_apply_plan_first_and_the_longest_delay_stands(client):
    delays = [f"(DLA-TST1-EHAM{hhmm}-LEBL-DOF/260819)" for hhmm in ("2358", "2355")]
    post_messages(client, "\n".join([*delays, FPL]))
    [flight] = client.get("/flights", params={"start": format_time("00:00")}).json()["flights"]
    assert flight["eobt"] == format_time("23:58")


def test_an_ignored_landing_is_reported_in_stored_and_inline_requests(client, post):
    client.put("/airspaces/test", json=build_feature_collection(build_sector("S", build_ring(0, 44, 8, 48))))
    updates = [
        PLAN,
        {"id": "A", "atot": format_time("12:14"), "known_at": format_time("12:15")},
        {"id": "A", "aldt": format_time("11:00"), "known_at": format_time("12:20")},
    ]
    request = {"airspace": "test", "start": format_time("12:00"), "end": format_time("15:00")}
    inline_reply = post("/counts", flights=updates, as_of=format_time("15:00"), **request)
    post("/flights", flights=updates)
    stored_reply = post("/counts", as_of=format_time("15:00"), **request)
    for reply in (inline_reply, stored_reply):
        assert sum(reply["sectors"][0]["entries"]) == 1
        assert [warning.startswith("aldt was ignored") for warning in reply["warnings"]] == [True]
