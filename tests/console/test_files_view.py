import json
import re

from playwright.sync_api import expect

from support.builders import build_feature_collection, build_ring, build_sector

SECTORS = build_feature_collection(build_sector("1141998", build_ring(0, 45, 4, 48), designator="LFBB-UP"))
HEADER = "Service,Leaves from,Goes to,Pushback"


def write_timetable(path, callsigns):
    rows = (f"{callsign},CDG,TLS,2026-08-19T12:{10 + index}Z" for index, callsign in enumerate(callsigns))
    path.write_text("\n".join([HEADER, *rows]))
    return path


def test_several_files_are_corrected_mapped_and_stored(tab, api, api_keys, empty_store, tmp_path):
    page = tab.open_console("source=stored:none&view=files", api_keys["write"])
    sector_path = tmp_path / "centre.geojson"
    sector_path.write_text(json.dumps(SECTORS)[:-20])
    page.get_by_label("Sector files").set_input_files(sector_path)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose the corrected file").click()
    sector_path.write_text(json.dumps(SECTORS))
    chooser.value.set_files(sector_path)
    expect(tab.get_panel("Sectors")).to_contain_text("Ids such as 1141998")

    # A change on disk does not affect a file that is already loaded.
    sector_path.write_text("overwritten")
    page.get_by_label("Id property").select_option("designator")
    expect(tab.get_panel("Sectors")).to_contain_text("Ids such as LFBB-UP")

    morning = write_timetable(tmp_path / "morning.csv", ["AFR10", "AFR12"])
    evening = write_timetable(tmp_path / "evening.csv", ["EZY20", "EZY22", "EZY24"])
    page.get_by_label("Flight files").set_input_files([morning, evening])
    mapping = {"Callsign": "Service", "Departure airport": "Leaves from", "Arrival airport": "Goes to"}
    for label, heading in (mapping | {"Off-block time": "Pushback"}).items():
        page.get_by_label(re.compile(f"^{label}")).select_option(heading)
    expect(tab.get_panel("Flights")).to_contain_text("5 flights from 5")
    page.get_by_role("button", name="Remove morning.csv").click()
    expect(tab.get_panel("Flights")).to_contain_text("3 flights from 3")

    page.get_by_label("Airspace name").fill("bordeaux")
    page.get_by_role("button", name="Store", exact=True).click()
    page.get_by_role("link", name="Open the stored traffic").click()
    assert tab.read_column("Busiest", 0) == ["LFBB-UP"]
    page.get_by_role("link", name="Delays").click()
    assert sorted(tab.read_column("Flights", 0)) == ["EZY20", "EZY22", "EZY24"]
    for flight in api.get("/flights", params={"as_of": "2026-08-19T12:00Z"}).json()["flights"]:
        api.delete(f"/flights/{flight['id']}").raise_for_status()
    tab.consume_errors("status of 4")
