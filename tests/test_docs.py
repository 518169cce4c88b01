"""The manual's examples work."""

import gzip
import json
import re
import shlex
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
import typer

from sectorcast import read_flights
from sectorcast.cli.main import app
from sectorcast_train.config import AnalogSizes, DelaySizes, StudentSizes, TimingSizes, TrainingConfig, apply_overrides
from support.builders import build_feature_collection, build_regulation, build_ring, build_sector
from support.commands import run_command

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
# Its example needs a running server, so test_client.py runs it.
CLIENT_PAGE = ROOT / "docs/guide/python.md"
FILES = {
    "sectors.geojson": json.dumps(build_feature_collection(build_sector("NORTH", build_ring(0, 46, 6, 49)))),
    "flights.csv": "id,adep,ades,eobt\nTST1,EHAM,LEBL,2026-08-19T11:10Z\n",
    "regulations.json": json.dumps([build_regulation("R", {"arrivals": "LEBL"}, "12:00", "14:00", rate_per_hour=0)]),
    "metar.txt": "LEBL 011030Z 20012KT 9999 FEW030 28/21 Q1015\n",
    "zones.are": "4 0 0 0 0 0 0 0 0 0 0 0 0 0 N\n2760 0\n2760 360\n2940 360\n2940 0\n",
    "2026-08.ur": "N\t2026/08/01\t2026/08/31\t6000\n",
}
SO6 = "A_B EHAM LEBL A320 110000 113000 350 350 2 TST1 260819 260819 3000 180 2700 180 1 1 300 0\n"


def find_commands(page):
    return re.findall(r"^(?:    )?sectorcast (.*)", page.read_text(), re.MULTILINE)


def find_python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECTORCAST_DATA_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def example_files(working_directory):
    for name, text in FILES.items():
        (working_directory / name).write_text(text)


@pytest.mark.parametrize("page", [page for page in PAGES if "\ncurl " in page.read_text()], ids=lambda page: page.name)
def test_the_curl_examples_work(client, page):
    client.put("/airspaces/upper", content=FILES["sectors.geojson"])
    commands = re.findall(r"^curl (?:-X DELETE .*|[^'@]*(?:'[^']*'|@.*))", page.read_text(), re.MULTILINE)
    assert len(commands) == page.read_text().count("\ncurl ")
    for command in commands:
        if "-X DELETE" in command:
            assert client.delete(command.partition("localhost:8000")[2]).status_code == 204, command
            continue
        *_, address, _, body = shlex.split(command)
        path = address.removeprefix("localhost:8000")
        content = FILES["metar.txt"] if body == "@messages.txt" else body
        reply = client.request("PUT" if "-X PUT" in command else "POST", path, content=content)
        assert (reply.status_code, reply.json().get("rejected", [])) == (200, []), command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_python_blocks(page) and page != CLIENT_PAGE], ids=lambda page: page.name
)
def test_the_python_examples_run(example_files, page):
    """The blocks of a page run in order in one namespace, which holds the inputs that the page leaves to the reader."""
    namespace = {
        "csv_bytes": b"name,lat,lon\nALPHA,51.3,-0.3\n",
        "text": FILES["metar.txt"],
        "as_of_s": datetime(2026, 8, 19, 11, tzinfo=UTC).timestamp(),
        "flights": read_flights(Path("flights.csv")).updates,
    }
    for block in find_python_blocks(page):
        exec(block, namespace)


def test_the_examples_on_files_work(working_directory, example_files):
    (working_directory / "tracks.so6.gz").write_bytes(gzip.compress(SO6.encode()))
    count, flow, delay, routes, reroutes = map(run_command, find_commands(ROOT / "docs/reference/command-line.md"))
    assert "NORTH,2026-08-19T11:00:00Z,1,1,1" in count
    assert "NORTH" in flow and "\nTST1," in delay and "FeatureCollection" in routes
    assert "extra_nm" in reroutes


def test_the_data_scientist_s_example_works(working_directory):
    *_, installed = map(run_command, find_commands(ROOT / "docs/guide/python.md"))
    assert re.search(r"^mine .* active$", installed, re.MULTILINE)
    assert "imulated" in (working_directory / "backtest-delay.html").read_text()


@pytest.mark.parametrize("command_line", [line for page in PAGES for line in find_commands(page)])
def test_every_command_in_the_manual_parses(working_directory, command_line):
    """Those that need months of data, or do not end, are only parsed."""
    arguments, command = shlex.split(command_line), typer.main.get_command(app)
    for name in {"mine", *(word for word in arguments if "." in word.strip("0123456789."))}:
        (working_directory / name).mkdir() if name == "mine" else (working_directory / name).touch()
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("sectorcast", arguments).params


def test_the_settings_shown_are_the_defaults():
    [text] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/guide/training.md").read_text(), re.DOTALL)
    sizes = {"analogs": AnalogSizes(), "timing": TimingSizes(), "student": StudentSizes(), "delay": DelaySizes()}
    defaults = apply_overrides(
        TrainingConfig(), {name: {"sizes": msgspec.to_builtins(size)} for name, size in sizes.items()}
    )
    assert msgspec.convert(tomllib.loads(text), TrainingConfig) == defaults


def test_link_targets_exist():
    def find_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE) if page.suffix == ".md" else []
        return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text())]
    targets = [(page.parent / file if file else page, anchor, page.name) for page, file, anchor in links]
    assert len(links) > 50
    assert [link for link in targets if not link[0].exists() or link[1] not in find_anchors(link[0])] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in (ROOT / "docs").rglob("*.md") if f"]({page.relative_to(ROOT)})" not in readme] == []
