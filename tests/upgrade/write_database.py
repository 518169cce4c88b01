"""Write the fixture database through the HTTP API. It runs on the release named in README.md, not on today's code.

Usage: python write_database.py OUTPUT_DIRECTORY BUNDLE_ZIP
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import stored_items as items
from fastapi.testclient import TestClient

from sectorcast.api.app import create_app
from sectorcast.settings import Settings


def send_request(client, method, path, **options):
    response = client.request(method, path, **options)
    assert response.status_code == 200, response.text
    assert not response.json().get("rejected"), response.text
    return response.json()


def store_reference_data(client):
    for name, geojson in items.AIRSPACES.items():
        send_request(client, "PUT", f"/airspaces/{name}", json=geojson)
    send_request(client, "PUT", "/airport-capacities", json={"airports": items.AIRPORT_CAPACITIES})
    send_request(client, "PUT", "/navdata", content=items.NAVDATA_CSV)
    send_request(client, "PUT", "/charging-zones", json=items.CHARGING_ZONES)
    send_request(client, "PUT", "/unit-rates", json={"rates": items.UNIT_RATES})
    send_request(client, "PUT", "/routes", json={"flights": items.CATALOGUE_FLIGHTS, "cities": items.CITIES})


def store_traffic(client):
    # Separate requests, so that a day consists of several batches.
    for updates in (items.FLIGHT_PLANS, items.FLIGHT_MOVEMENTS, items.FLIGHT_REVISIONS, [items.UNDATED_UPDATE]):
        send_request(client, "POST", "/flights", json={"flights": updates})
    send_request(client, "POST", "/regulations", json={"regulations": items.REGULATIONS})
    send_request(client, "POST", "/weather", json={"weather": items.WEATHER, "as_of": items.AS_OF})
    send_request(client, "POST", "/radar", json={"radar": items.RADAR})
    for known_at, text in items.FLIGHT_MESSAGES:
        send_request(client, "POST", "/messages", json={"text": text, "known_at": known_at})
    for text in items.ADVISORIES:
        send_request(client, "POST", "/messages", json={"text": text, "as_of": items.AS_OF})


def main(output_directory, bundle_path):
    app = create_app(Settings(data_dir=output_directory))
    client = TestClient(app, base_url="http://127.0.0.1")
    store_reference_data(client)
    store_traffic(client)
    send_request(client, "POST", "/models/default/versions?activate=true", content=bundle_path.read_bytes())
    for as_of in items.KEPT_FORECAST_TIMES:
        send_request(client, "POST", "/forecast/flow", json=items.FLOW_REQUEST | {"as_of": as_of, "keep": True})
    app.state.service.database.dispose()
    with closing(sqlite3.connect(output_directory / "sectorcast.db")) as connection:
        connection.execute("VACUUM")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
