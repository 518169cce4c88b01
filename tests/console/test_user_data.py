import csv
import json
import re
import time

import pytest
from playwright.sync_api import expect

from support.builders import build_feature_collection, build_ring, build_sector, format_iso_time

MARKUP = '<img src="x" onerror="alert(1)">'
FORMULA = '=HYPERLINK("x");+1'
SECTORS = build_feature_collection(
    build_sector(MARKUP, build_ring(0, 45, 4, 48), capacity_per_hour=3), build_sector("WEST", build_ring(-4, 45, 0, 48))
)
DROP_FILES_SCRIPT = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def stored_traffic(api, empty_store):
    """Store flight plans for the next two hours, and one take-off 50 minutes ago, which makes the movements stale."""
    airports = {"adep": "LFPG", "ades": "LFBO"}
    now_s = time.time()
    flights = [{"id": f"F{n}", "eobt": format_iso_time(now_s + 1800 + 300 * n), **airports} for n in range(18)]
    flights.append(
        {"id": "departed", "eobt": format_iso_time(now_s - 3600), "atot": format_iso_time(now_s - 3000), **airports}
    )
    api.put("/airspaces/upper", json=SECTORS).raise_for_status()
    api.post("/flights", json={"flights": flights}).raise_for_status()


def test_the_console_prompts_for_an_api_key_and_defaults_to_the_live_demo(tab, api_keys):
    page = tab.open_console(api_key=None)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("valid API key")
    page.get_by_role("button", name="Try again").click()
    page.get_by_role("textbox", name="API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The key was refused.")).to_be_visible()
    page.get_by_role("textbox", name="API key").fill(api_keys["read"])
    page.keyboard.press("Enter")
    expect(page.locator(".badges")).to_contain_text("in the air")
    expect(page.get_by_text("Simulated data")).to_be_visible()
    expect(page.get_by_role("button", name="Live")).to_have_attribute("aria-pressed", "true")
    tab.consume_errors("401")


def test_dropped_files_produce_a_forecast_with_markup_and_formulas_escaped(tab, api, stored_traffic):
    page = tab.open_console("view=files")
    page.get_by_role("button", name="Show the forecast").wait_for()
    rows = [f"N{n},LFPG,LFBO,2026-08-19 12:{5 * n:02}" for n in range(1, 12)]
    escaped_formula = FORMULA.replace('"', '""')
    flights = "\n".join(
        [
            "id,adep,ades,eobt",
            *rows,
            f'"{escaped_formula}",LFPG,LFBO,2026-08-19 12:30',
            "X,LFPG,LFBO,never",
            "Y,LFPG,ZZZZ,2026-08-19 12:00",
        ]
    )
    page.evaluate(
        DROP_FILES_SCRIPT,
        {
            "mine.geojson": json.dumps(build_feature_collection(build_sector("A", [[0, 0], [1, 1]]))),
            "mine.csv": flights,
        },
    )
    expect(tab.get_panel("Sectors").get_by_role("alert")).to_contain_text("sector 'A': a ring has fewer than three")
    expect(tab.get_panel("Flights").get_by_role("alert")).to_contain_text("choose the file's time zone")
    tab.consume_errors("422")

    corrected_file = {"name": "mine.geojson", "mimeType": "application/json", "buffer": json.dumps(SECTORS).encode()}
    page.get_by_label("Sector files").set_input_files(corrected_file)
    page.get_by_label("Time zone").select_option("UTC")
    expect(tab.get_panel("Flights")).to_contain_text(re.compile(r"13 flights.*1 row dropped.*'never'"))
    page.get_by_role("button", name="Show the forecast").click()
    assert tab.read_column("Hotspots", 0)[0] == MARKUP
    expect(page.get_by_label("Issue time")).to_have_value("2026-08-19 12:00")
    expect(page.get_by_text("Simulated")).to_be_hidden()
    expect(page.get_by_role("alert")).to_contain_text("1 flight left outSuch as Y: ades: not a known")

    page.get_by_role("link", name="Delays").click()
    assert len(tab.read_column("Flights", 0)) == 12
    assert FORMULA in tab.read_column("Flights", 0)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    exported = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert "'=HYPERLINK(\"x\");'+1" in [row["id"] for row in exported]
    page.get_by_role("link", name="Routes").click()
    expect(page.get_by_text("No flight shows its route yet")).to_be_visible()
    assert api.get("/flights", params={"start": "2026-08-19T00:00Z"}).json()["flights"] == []
    assert [airspace["name"] for airspace in api.get("/airspaces").json()["airspaces"]] == ["upper"]


def test_a_rate_is_stored_only_when_applied_with_a_write_key(tab, api, api_keys, stored_traffic):
    def get_stored_rates():
        return [
            (regulation["location"]["sector"], regulation["periods"][0]["rate_per_hour"])
            for regulation in api.get("/regulations").json()["regulations"]
        ]

    page = tab.open_console("view=what-if")
    page.get_by_role("button", name="Try", exact=True).click()
    expect(tab.get_metric("Worst delay, min").locator(".negative")).to_be_visible()
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("This key may only read")).to_be_visible()
    assert get_stored_rates() == []
    page.get_by_role("textbox", name="API key").fill("mistyped")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The key was refused.")).to_be_visible()
    assert page.evaluate("sessionStorage['sectorcast.key']") == api_keys["read"]
    page.get_by_role("textbox", name="API key").fill(api_keys["write"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Withdraw")).to_be_visible()
    assert get_stored_rates() == [(MARKUP, 3)]
    page.get_by_label("Flights per hour").fill("4")
    page.get_by_role("button", name="Try", exact=True).click()
    page.get_by_role("button", name="Apply").click()
    expect(tab.get_panel("Regulations")).to_contain_text("4/h")
    assert get_stored_rates() == [(MARKUP, 4)]
    page.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_text("No regulation in force")).to_be_visible()
    assert get_stored_rates() == []
    tab.consume_errors("403")
    tab.consume_errors("401")


def test_the_banner_reports_stale_inputs_and_an_unreachable_service(tab, stored_traffic):
    tab.page.clock.install()
    page = tab.open_console("view=trust")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"Stale inputMovements, 5\d min old"))
    expect(page.get_by_text("No forecast has been scored yet")).to_be_visible()
    page.context.set_offline(True)
    page.clock.fast_forward("01:30")
    expect(page.locator(".banner")).to_contain_text("The service does not answer.")
    expect(tab.get_metric("Name")).to_have_text("default")
    page.context.set_offline(False)
    page.clock.fast_forward("00:20")
    expect(page.locator(".banner")).to_contain_text("Stale input")
    tab.consume_errors("ERR_INTERNET_DISCONNECTED")


def test_a_new_regulation_refreshes_the_live_view_without_waiting_for_the_timer(tab, api, stored_traffic):
    tab.page.add_init_script("window.setInterval = () => {}")
    with tab.page.expect_response(re.compile(r"/events\?")):
        tab.open_console("source=stored:upper")
    now_s = time.time()
    period = {"start": format_iso_time(now_s), "end": format_iso_time(now_s + 3600), "rate_per_hour": 1}
    regulation = {"id": "PUSHED", "location": {"arrivals": "LFBO"}, "periods": [period]}
    with tab.page.expect_response(re.compile(r"/inputs$")) as refresh:
        api.post("/regulations", json={"regulations": [regulation]}).raise_for_status()
    assert "PUSHED" in refresh.value.text()
    api.post("/regulations", json={"regulations": [regulation | {"cancelled": True}]}).raise_for_status()
