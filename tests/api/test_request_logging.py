import re

from prometheus_client.parser import text_string_to_metric_families


def read_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def test_metrics_count_by_route_and_contain_no_user_input(client):
    before = read_metrics(client)
    for method, path in (("GET", "/airspaces/private-1"), ("GET", "/airspaces/private-2"), ("PRIVATE", "/private")):
        client.request(method, path)
    after = read_metrics(client)
    key = ("sectorcast_requests_total", "/airspaces/{name}", "404", "GET")
    assert (after[key] - before.get(key, 0), after["sectorcast_database_up",]) == (2, 1)
    assert "private" not in str(after).lower()


def test_a_provided_request_id_is_kept_only_if_it_is_valid(client):
    def get_returned_id(provided_id):
        return client.get("/health/live", headers={"X-Request-ID": provided_id}).headers["X-Request-ID"]

    assert get_returned_id("poll-17") == "poll-17"
    assert re.fullmatch("[0-9a-f]{16}", get_returned_id('" level="ERROR'))


def test_an_internal_error_is_logged_but_not_returned(client, monkeypatch, caplog):
    monkeypatch.setattr(client.app.state.service.models, "list_versions", lambda: 1 / 0)
    reply = client.get("/models")
    assert (reply.status_code, reply.headers["X-Request-ID"] in reply.json()["detail"]) == (500, True)
    assert ("ZeroDivisionError" in caplog.text, "Zero" in reply.text) == (True, False)
