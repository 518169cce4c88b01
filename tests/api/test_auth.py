import pytest
from fastapi import APIRouter

from sectorcast.api.access import AccessTable
from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE
from sectorcast.settings import load_settings
from sectorcast.utils.errors import InputError

READ_KEY, WRITE_KEY = "reader-0123456789", "writer-0123456789"


def test_keys_have_scopes_and_health_needs_none(make_client):
    client = make_client(api_keys=f"read:{READ_KEY}, write:{WRITE_KEY}")

    def get_statuses(headers):
        calls = [("PUT", "/airspaces/a", EXAMPLE_AIRSPACE), ("GET", "/airspaces", None), ("POST", "/route-choice", {})]
        calls += [("GET", "/metrics", None), ("POST", "/models/default/rollback", None), ("GET", "/health/live", None)]
        return [client.request(method, path, json=body, headers=headers).status_code for method, path, body in calls]

    assert get_statuses({"Authorization": f"Bearer {WRITE_KEY}", "Host": "flow.example"}) == [
        200,
        200,
        200,
        200,
        422,
        200,
    ]
    assert get_statuses({"X-API-Key": READ_KEY}) == [403, 200, 200, 200, 403, 200]
    for headers in ({}, {"Authorization": f"Bearer {WRITE_KEY[:-1]}"}, {"X-API-Key": "é".encode()}):
        assert get_statuses(headers) == [401, 401, 401, 401, 401, 200]


@pytest.mark.parametrize("keys", ["short", f"admin:{READ_KEY}", f"{READ_KEY},", " "])
def test_an_invalid_key_prevents_startup_and_is_not_printed(monkeypatch, keys):
    monkeypatch.setenv("SECTORCAST_API_KEYS", keys)
    with pytest.raises(InputError, match="SECTORCAST_API_KEYS: entry") as raised:
        load_settings()
    assert READ_KEY not in str(raised.value)


def test_without_keys_only_local_same_origin_requests_are_allowed(client):
    def get_status(headers):
        return client.post("/route-choice", content="{}", headers=headers).status_code

    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "[broken"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert get_status(headers) == 403, headers
    for headers in (
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "text/plain", "Host": "[::1]:8000"},
        {"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"},
    ):
        assert get_status(headers) == 200, headers
    assert client.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_every_operation_needs_a_key_and_only_queries_accept_a_read_key(make_client):
    client = make_client(api_keys=f"read:{READ_KEY}")
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        url = path.format(id="a", name="a", version="0" * 12)
        for method, operation in operations.items():
            is_query = method == "get" or operation["tags"] in (["Forecasts"], ["Measures"], ["Views"])
            without_key = client.request(method, url).status_code
            query = {"duration_s": 0} if path == "/events" else {}
            with_read_key = client.request(method, url, params=query, headers={"X-API-Key": READ_KEY}).status_code
            assert (without_key == 401) == (not path.startswith("/health/")), (method, path)
            assert (with_read_key == 403) == (not is_query), (method, path)


def test_pages_are_public_and_unknown_paths_are_not(make_client):
    client = make_client(api_keys=READ_KEY)
    assert [client.get(path).status_code for path in ("/", "/docs", "/console/js/main.js")] == [200, 200, 200]
    assert [client.get("/unknown").status_code, client.post("/docs").status_code] == [401, 401]


def test_a_route_without_an_access_policy_prevents_startup():
    router = APIRouter()
    router.get("/undeclared")(lambda: None)
    with pytest.raises(TypeError, match=r"/undeclared.* has no access policy"):
        AccessTable(router.routes, page_routes=[])
