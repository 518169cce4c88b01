import re

from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE


def list_operations(document):
    return [(method, path, details) for path, item in document["paths"].items() for method, details in item.items()]


def test_every_example_works(client):
    posted_count = 0
    for method, path, details in list_operations(client.get("/openapi.json").json()):
        url = path.format_map({"name": "default"}) if "requestBody" in details else path
        for media_type, content in details.get("requestBody", {}).get("content", {}).items():
            assert media_type != "application/json" or content["example"] is not None, path
            if (example := content.get("example")) is not None:
                body = {"json": example} if media_type == "application/json" else {"content": example}
                reply = client.request(method, url, **body)
                assert (reply.status_code, reply.json().get("rejected", [])) == (200, []), (path, reply.text[:300])
                posted_count += 1
    assert posted_count >= 12
    assert client.get("/airspaces/default").json() == EXAMPLE_AIRSPACE


def test_operation_ids_are_unique_and_every_reference_resolves(client):
    reply = client.get("/openapi.json")
    names = [details["operationId"] for *_, details in list_operations(reply.json())]
    assert len(set(names)) == len(names)
    assert '"items":false' not in reply.text
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= set(reply.json()["components"]["schemas"])


def test_the_docs_page_loads_no_external_resource(client):
    page = client.get("/docs").text
    urls = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert ("://" in page, len(urls)) == (False, 3)
    assert [client.get(url).status_code for url in urls] == [200] * 3
