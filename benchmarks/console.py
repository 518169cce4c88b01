"""The console's time to draw 1,000 sectors and 10,000 flights, and the duration of one step of its time slider.

python -m benchmarks.console
"""

import shutil
import statistics
import sys

import httpx
import numpy as np
from playwright.sync_api import Browser
from tests.support.servers import launch_headless_chromium, run_service

from sectorcast.formatters.common import encode_flights_json
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.sector_maps import random_sector_map
from sectorcast.simulation.world import simulate
from sectorcast.utils.units import HOUR_S, to_datetime

SECTOR_COUNT = 1_000
FLIGHT_COUNT = 10_000
PAGE_LOAD_COUNT = 7
# The page sets a performance mark whenever it draws the map, in milliseconds from the start of its navigation.
GET_FIRST_MARK_JS = "name => performance.getEntriesByName(name)[0]?.startTime"
# A step ends at the start of the frame after the one that draws it.
MOVE_SLIDER_JS = """async () => {
  const slider = document.querySelector("input[type=range]");
  const durationsMs = [];
  for (let bin = 0; bin <= +slider.max; bin++) {
    const startMs = performance.now();
    slider.value = bin;
    slider.dispatchEvent(new Event("input"));
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    durationsMs.push(performance.now() - startMs);
  }
  return durationsMs;
}"""


def store_traffic(client: httpx.Client) -> float:
    """Store simulated radar, and flights with routes and tracks in the displayed hours. Return the issue time."""
    world = simulate(Scenario(flights_per_day=24_000, storms=1))
    as_of_s = world.scenario.start_s + 11 * HOUR_S
    flights = world.recording.flights_at(as_of_s, as_of_s - 3 * HOUR_S).sort("eobt")[:FLIGHT_COUNT]
    flights = flights.with_columns(known_at=to_datetime(as_of_s - 1))
    points = flights["route"].explode(empty_as_null=False).drop_nulls().struct.unnest()
    sectors = random_sector_map(points["lat"].to_numpy(), points["lon"].to_numpy(), SECTOR_COUNT, layered=True, seed=0)
    for feature in sectors["features"]:
        feature["properties"] |= {"capacity_per_hour": 60, "peak_occupancy": 12}
    stored = client.put("/airspaces/large", json=sectors).raise_for_status().json()["sectors"]
    receipt = (
        client.post("/flights", content=b'{"flights": %b}' % encode_flights_json(flights)).raise_for_status().json()
    )
    for frame in world.get_recent_radar_frames(as_of_s):
        dbz = np.nan_to_num(frame.dbz, neginf=-32).tolist()
        item = {"time": to_datetime(frame.time_s).isoformat(), "bbox": list(map(float, world.box)), "dbz": dbz}
        client.post("/radar", json={"radar": [item]}).raise_for_status()
    print(f"{stored:,} sectors, {receipt['stored']:,} flights")
    return as_of_s


def measure_page_load(browser: Browser, url: str) -> tuple[float, float, float, int]:
    """Return the milliseconds until sectors, until flights and per slider step, and the steps' request count.

    The browser cache is empty.
    """
    with browser.new_context(viewport={"width": 1920, "height": 1080}) as context:
        page = context.new_page()
        page.goto(url)
        page.get_by_text("flights in the air").wait_for(timeout=120_000)
        page.get_by_text("Radar:").wait_for(timeout=120_000)
        page.evaluate("new Promise(requestAnimationFrame)")
        sectors_ms, flights_ms = (page.evaluate(GET_FIRST_MARK_JS, name) for name in ("map", "map with flights"))
        requests: list[object] = []
        page.on("request", lambda request: requests.append(request))
        return sectors_ms or flights_ms, flights_ms, statistics.median(page.evaluate(MOVE_SLIDER_JS)), len(requests)


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    with run_service() as service, service.create_client() as client, launch_headless_chromium(chromium) as browser:
        as_of_s = store_traffic(client)
        # Each page load has a different issue time, so that no request is repeated.
        times = (f"{to_datetime(as_of_s + 60 * index):%Y-%m-%dT%H:%MZ}" for index in range(PAGE_LOAD_COUNT + 1))
        first, *later = (measure_page_load(browser, f"{service.url}/#source=stored:large&at={at}") for at in times)
    print(f"{'':44}{'sectors':>10}{'flights':>10}{'step':>10}  requests while sliding")
    for name, (*times_ms, requests) in {
        "First load of the airspace": first,
        f"Later loads, median of {PAGE_LOAD_COUNT}": (*np.median(later, axis=0)[:3], sum(row[3] for row in later)),
    }.items():
        print(f"{name:44}{''.join(f'{ms:7.0f} ms' for ms in times_ms)}  {requests}")


if __name__ == "__main__":
    main()
