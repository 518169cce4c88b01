import json
import socket
import time

import pytest
import uvicorn
from typer.testing import CliRunner

from sectorcast.cli.main import app
from support.servers import Sectorcast

KEY = "writer-0123456789"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_a_non_loopback_host_requires_api_keys(monkeypatch, host):
    monkeypatch.setattr(uvicorn, "run", lambda *_, **__: pytest.fail("it started"))
    assert "set SECTORCAST_API_KEYS" in str(CliRunner().invoke(app, ["serve", "--host", host]).exception)


def test_two_workers_share_metrics_log_json_and_finish_their_requests(tmp_path):
    service = Sectorcast(tmp_path, workers=2, api_keys=KEY)
    try:
        with service.create_client() as http:
            http.headers.update({"X-API-Key": KEY, "Connection": "close"})
            assert {http.get("/models").status_code for _ in range(20)} == {200}
            assert 'requests_total{method="GET",route="/models",status="200"} 20.0' in http.get("/metrics").text
            http.get(f"/a%0Ab?key={KEY}", headers={"X-Request-ID": "odd-path"})
        with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
            head = f"POST /route-choice HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {KEY}\r\nContent-Length: 2\r\n"
            connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
            service.process.terminate()
            while "Waiting for connections to close" not in service.log_file.read_text():
                assert service.process.poll() is None
                time.sleep(0.02)
            connection.sendall(b"{}")
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
    finally:
        service.stop()
    lines = [json.loads(line) for line in service.log_file.read_text().splitlines()]
    assert [(line["path"], line["status"]) for line in lines if line["request_id"] == "odd-path"] == [("/a%0Ab", 404)]
    assert (service.process.returncode, KEY in str(lines)) == (0, False)
