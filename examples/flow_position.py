"""A flow position: find the most urgent hotspot, try a rate on it, and weigh the relief against the delay.

Runs on the simulated demo of a service started with `make run`: python examples/flow_position.py [URL]
"""

import sys
from datetime import UTC, datetime, timedelta

from sectorcast.client import Client

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
AS_OF = datetime(2026, 8, 19, 9, tzinfo=UTC)

with Client(URL) as client:
    before = client.flow("demo", demo=True, as_of=AS_OF, horizon_min=240)
    # A regulation delays only flights that have not departed, so it needs lead time.
    hotspot = max((h for h in before.hotspots if h.start >= AS_OF + timedelta(minutes=90)), key=lambda h: h.probability)
    print(f"Simulated: {hotspot.sector} is overloaded from {hotspot.start:%H:%M} with {hotspot.probability:.0%}")

    sectors = client.call("GET", "/airspaces/demo?demo=true", reply=dict)["features"]
    capacity = next(s["properties"]["capacity_per_hour"] for s in sectors if s["properties"]["id"] == hotspot.sector)
    bin_index = before.times.index(hotspot.start)
    for rate in (capacity, round(0.8 * capacity)):
        trial = {
            "id": "TRIAL",
            "location": {"airspace": "demo", "sector": hotspot.sector},
            "periods": [{"start": hotspot.start, "end": hotspot.start + timedelta(hours=2), "rate_per_hour": rate}],
        }
        # An inline regulation applies to this request only. `client.send_regulations` would store it.
        after = client.flow("demo", demo=True, as_of=AS_OF, horizon_min=240, regulations=[trial])
        [sector] = (sector for sector in after.sectors if sector.id == hotspot.sector)
        assert sector.p_overload and after.queue
        [cost] = (cost for cost in after.queue.regulations if cost.id == "TRIAL")
        print(
            f"At {rate:g} an hour: overload {sector.p_overload[bin_index]:.0%}, {cost.delayed_flights} flights delayed "
            f"by {cost.total_delay_min:.0f} minutes in all, the worst by {cost.worst_delay_min:.0f}"
        )
