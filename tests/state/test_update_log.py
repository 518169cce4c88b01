import msgspec

from sectorcast.domain.regulations import Regulation
from sectorcast.state.update_log import UpdateLog, select_current_regulations
from support.builders import build_flight_table, build_regulation, build_tracked_flight, format_time, parse_clock_s


def test_a_replay_includes_only_what_was_known():
    points = ("10:20", 0, 0, 10), ("10:30", 0, 1, 200)
    update_log = UpdateLog(
        build_flight_table(
            build_tracked_flight("A", *points, eobt=format_time("10:00"), atot=format_time("10:20")),
            {"id": "A", "known_at": format_time("10:25"), "callsign": "LATE"},
            {"id": "A", "known_at": format_time("09:00"), "callsign": "EARLY", "eobt": format_time("10:05")},
        )
    )
    before, at_takeoff, after = (
        update_log.flights_at(parse_clock_s(clock)).row(0, named=True) for clock in ("08:00", "10:20", "10:30")
    )
    assert (before["callsign"], before["eobt"].minute) == (None, 0)
    assert (at_takeoff["callsign"], at_takeoff["eobt"].minute) == ("EARLY", 5)
    assert (at_takeoff["atot"], at_takeoff["track"]) == (None, [])
    assert (after["callsign"], after["atot"].minute, len(after["track"])) == ("LATE", 20, 1)


def test_of_regulation_versions_with_equal_known_at_the_later_wins_unless_it_is_a_repeat():
    def select_rate(*rates):
        versions = [
            build_regulation("R", {"arrivals": "LEBL"}, "13:00", "15:00", rate_per_hour=rate)
            | {"known_at": format_time("10:00")}
            for rate in rates
        ]
        [current] = select_current_regulations(msgspec.convert(versions, list[Regulation]), parse_clock_s("11:00"))
        return current.periods[0].rate_per_hour

    assert [select_rate(20, 30), select_rate(30, 20), select_rate(20, 30, 20)] == [30, 20, 30]
