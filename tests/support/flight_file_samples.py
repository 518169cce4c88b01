"""Synthetic ALL_FT+, R&D archive and so6 content. The first two describe a flight from Paris to Bordeaux."""

_ALLFT_POINTS = [
    "LFPG:SID1A:4:0:A:490035N0023252E",
    "*PG12:DCT:330:250:D:470000N0010000E",
    "LFBD::2:520:A:444942N0004256W",
]


def format_allft_time(time_of_day):
    return f"20260302{time_of_day.replace(':', '')}00"


def build_allft_profile(*times_of_day):
    return " ".join(
        f"{format_allft_time(time_of_day)}:{point}::Y"
        for time_of_day, point in zip(times_of_day, _ALLFT_POINTS, strict=True)
    )


ALLFT_SLOT_FIELDS = {
    28: "LFBDA02M",
    43: "SRM",
    45: format_allft_time("08:30"),
    99: build_allft_profile("10:35", "11:00", "11:25"),
}
_ALLFT_DEFAULT_FIELDS = {
    0: "LFPG",
    1: "LFBD",
    2: "TST12",
    3: "TST",
    4: "A320",
    5: format_allft_time("10:20"),
    6: "AA00000001",
    7: format_allft_time("10:00"),
    11: "NEXE",
    12: "NEXE",
    13: "N",
    17: format_allft_time("10:00"),
    19: "TE",
    22: "4711",
    57: "FTEST",
    58: "S",
    81: "F330:N0450:0",
    85: build_allft_profile("10:15", "10:40", "11:05"),
    113: build_allft_profile("10:33", "10:58", "11:25"),
}


def build_allft_line(overrides=None):
    """`overrides` maps 0-based field indices to their text."""
    fields = _ALLFT_DEFAULT_FIELDS | (overrides or {})
    return ";".join(fields.get(index, "") for index in range(181))


RND_FLIGHTS = """\
"ECTRL ID","ADEP","ADES","FILED OFF BLOCK TIME","ACTUAL OFF BLOCK TIME","ACTUAL ARRIVAL TIME","AC Type","AC Operator",\
"AC Registration","ICAO Flight Type","Requested FL"
300000001,"LFPG","LFBD","02-03-2026 10:00:00","02-03-2026 10:20:00","02-03-2026 11:25:00","A320","AFR","FTEST","S",330
300000002,"LFBD","LFPG","02-03-2026 12:00:00","02-03-2026 12:00:00","02-03-2026 13:00:00","C56X","ZZZ","FPRIV","N",
"""
RND_POINTS_HEADER = '"ECTRL ID","Sequence Number","Time Over","Flight Level","Latitude","Longitude"\n'
_RND_POSITIONS = ["0,49.01,2.55", "0,49.01,2.55", "330,47,1", "0,44.83,-0.72"]


def build_rnd_points(*times_of_day, flight=300000001):
    rows = enumerate(zip(times_of_day, _RND_POSITIONS, strict=False))
    return "".join(
        f'{flight},{sequence},"02-03-2026 {time_of_day}:00",{position}\n' for sequence, (time_of_day, position) in rows
    )


RND_FILED_POINTS = RND_POINTS_HEADER + build_rnd_points("10:00", "10:15", "10:40", "11:05")
RND_ACTUAL_POINTS = RND_POINTS_HEADER + build_rnd_points("10:20", "10:32", "10:58", "11:25")


def build_so6_line(start, end, flight=7, dates="260819 260819"):
    """`start` and `end` are (hhmmss, flight level, latitude in minutes of arc)."""
    return (
        f"A_B LFPG EGLL A320 {start[0]} {end[0]} {start[1]} {end[1]} 0 AFR12 {dates} "
        f"{start[2]} -90.0 {end[2]} -90.0 {flight} 1 0 0"
    )
