"""An airline: which of tomorrow's routes will a new leg take, and which of today's legs are at risk of a slot delay?

Runs on the simulated demo of a service started with `make run`: python examples/airline.py [URL]
"""

import sys
from datetime import UTC, datetime, timedelta

from sectorcast.client import Client

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
AS_OF = datetime(2026, 8, 19, 9, tzinfo=UTC)
LEGS = [
    {"id": "TST101", "adep": "EHAM", "ades": "EGLL", "eobt": AS_OF + timedelta(minutes=70), "aircraft_type": "A320"},
    {"id": "TST102", "adep": "EGLL", "ades": "EDDF", "eobt": AS_OF + timedelta(hours=3), "aircraft_type": "A320"},
    {"id": "TST201", "adep": "LFPG", "ades": "EDDM", "eobt": AS_OF + timedelta(hours=2), "aircraft_type": "B738"},
]
# A regulation that the airline expects, and that is not stored in the service.
EXPECTED_REGULATION = {
    "id": "EGLLA19",
    "location": {"arrivals": "EGLL"},
    "periods": [{"start": AS_OF + timedelta(hours=1), "end": AS_OF + timedelta(hours=4), "rate_per_hour": 4}],
}

with Client(URL) as client:
    # The legs are allocated slots together with all other flights. Nothing is stored.
    delays = client.delay(demo=True, as_of=AS_OF, flights=LEGS, regulations=[EXPECTED_REGULATION], drivers=True)
    for leg in sorted(delays.flights, key=lambda leg: -leg.mean_min):
        drivers = ", ".join(driver.name for driver in leg.drivers or ()) or "nothing in particular"
        print(
            f"Simulated: {leg.id} {leg.mean_min:.0f} min ({leg.p10_min:.0f} to {leg.p90_min:.0f}), "
            f"{leg.p_over_15:.0%} for 15 or more, from {drivers}"
        )

    tomorrow = LEGS[1] | {"id": "TST102-0820", "eobt": AS_OF + timedelta(hours=27)}
    [choice] = client.routes(demo=True, as_of=AS_OF, flights=[tomorrow]).flights
    for route in choice.routes:
        print(f"Route {route.id}: {route.probability:.0%}, {route.length_nm:.0f} NM over {len(route.route)} points")
