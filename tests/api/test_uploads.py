import json

import shapely

from sectorcast.readers.sector_files.geojson import build_collection, build_feature
from support.commands import run_command
from support.file_samples import build_workbook, write_gis_file

TIMETABLE = build_workbook(Plan=[["Vol", "De", "Vers", "Heure"], ["AF1", "CDG", "LHR", "2026-07-03 06:05"]])
COLUMNS = ["flight_number=Vol", "adep=De", "ades=Vers", "eobt=Heure"]
POINTS = """ECTRL ID,Sequence Number,Time Over,Flight Level,Latitude,Longitude
7,0,03-07-2026 06:00:00,0,49.0,2.5
7,1,03-07-2026 06:10:00,0,49.0,2.5
7,2,03-07-2026 06:30:00,240,50.0,1.0
"""


def test_unknown_headings_are_offered_and_can_be_mapped(client):
    problem = client.post("/read/flights", content=TIMETABLE).json()
    assert (problem["field"], problem["choices"]) == ("column", ["Vol", "De", "Vers", "Heure"])
    options = {"column": COLUMNS, "zone": "local"}
    reply = client.post("/read/flights", params=options, content=TIMETABLE).json()
    assert (reply["first_due"], reply["columns"]) == ("2026-07-03T04:05:00Z", problem["choices"])
    assert client.post("/flights", params=options, files={"file": ("t.xlsx", TIMETABLE)}).json()["stored"] == 1


def test_several_files_keep_their_names(client):
    files = [("file", (f"Flight_Points_{kind}.csv", POINTS)) for kind in ("Filed", "Actual")]
    reply = client.post("/read/flights", files=files).json()
    assert (reply["format"], reply["rows_read"], reply["flights_read"]) == ("rnd-filed, rnd-actual", 6, 1)
    assert client.post("/read/flights", files=files, data={"zone": "UTC"}).status_code == 400


def test_shapefile_is_converted_and_stored(client, tmp_path):
    paths = write_gis_file(tmp_path / "s.shp", "ESRI Shapefile", "EPSG:3035", "CODE")
    files = [("file", (path.name, path.read_bytes())) for path in paths]
    reply = client.post("/read/sectors?id_property=CODE", files=files).json()
    assert [sector["id"] for sector in reply["sectors"]] == ["WEST", "EAST"]
    summary = client.put("/airspaces/a?id_property=CODE", files=files).json()
    assert (summary["version"], summary["notes"]) == (reply["version"], reply["notes"])
    assert client.get("/airspaces/a").json() == reply["geojson"]


def test_swapped_coordinates_give_a_warning(post):
    flight = {"id": "A", "adep": "LFPG", "ades": "EGLL", "eobt": "2026-07-03T06:05:00Z"}
    request = {"airspace": "a", "flights": [flight], "start": "2026-07-03T06:00:00Z", "end": "2026-07-03T08:00:00Z"}
    for box, is_warned in (((0, 48, 4, 52), False), ((48, 0, 52, 4), True)):
        sectors = build_collection([build_feature({"id": "S"}, shapely.box(*box))])
        assert ("no flight touches the airspace" in str(post("/counts", sectors=sectors, **request))) == is_warned


def test_command_line_takes_the_same_options(tmp_path):
    write_gis_file(tmp_path / "s.shp", "ESRI Shapefile", id_field="CODE")
    (tmp_path / "t.xlsx").write_bytes(TIMETABLE)
    options = f"--id-property CODE --zone UTC --sheet Plan --json --column {' --column '.join(COLUMNS)}"
    reply = json.loads(run_command(f"count {tmp_path / 't.xlsx'} --airspace {tmp_path / 's.shp'} {options}"))
    assert [(sector["id"], sum(sector["entries"])) for sector in reply["sectors"]] == [("WEST", 1), ("EAST", 0)]
