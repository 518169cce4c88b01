import json
import re
import shutil
from html.parser import HTMLParser

import polars as pl
import pytest

from sectorcast.inference.bundle import PRETRAINED, Bundle, Network, NetworkRecord
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.errors import InputError
from sectorcast_train.backtest.locations import build_airport_shapes
from sectorcast_train.backtest.models import build_overlap_warnings
from sectorcast_train.backtest.results import LocationScores
from sectorcast_train.data.sources import Source
from sectorcast_train.reports.maps import build_map
from support.commands import run_command
from support.route_fixtures import NORTH, SOUTH, build_flown_flights, get_day

MARKUP = "\"'><script>alert(1)<b>"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.texts = []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self.texts.append([tag, ""])

    def handle_data(self, data):
        if self.texts:
            self.texts[-1][1] += data

    def get_texts(self, *tags):
        return [text.strip() for tag, text in self.texts if tag in tags]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Three days of flights without delays, and one sector without limits, whose name is markup."""
    monkeypatch.chdir(tmp_path)
    flights = build_flown_flights([NORTH, SOUTH] * 60, days=3).with_columns(
        atot=pl.col("eobt") + pl.duration(minutes=20)
    )
    flights.write_parquet("flights.parquet")
    geometry = {"type": "Polygon", "coordinates": [[[5, 44], [14, 44], [14, 53], [5, 53], [5, 44]]]}
    sector = {"type": "Feature", "properties": {"id": MARKUP}, "geometry": geometry}
    (tmp_path / "sectors.json").write_text(json.dumps({"type": "FeatureCollection", "features": [sector]}))
    return "flights.parquet --airspace sectors.json"


def test_names_are_escaped_and_the_page_is_self_contained(files, tmp_path):
    shutil.copytree(PRETRAINED / "default", MARKUP)
    output = run_command(f"backtest flow {files} --times 3 --model {MARKUP} --model default --workers 1")
    page = Page(tmp_path / "backtest-flow.html")
    assert MARKUP in output and MARKUP in page.get_texts("h1")[0]
    assert any(text.startswith(f"{MARKUP}: ") for text in page.get_texts("title"))
    assert not page.tags & {"script", "b", "link", "img"} and not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import|\bnan\b|simulated traffic\)", (tmp_path / "backtest-flow.html").read_text())


def test_single_day_has_null_intervals_and_a_warning(files, run_backtest, tmp_path):
    report = run_backtest(f"flow {files} --times 1 --report one.html")
    assert json.loads((tmp_path / "one.json").read_text(), parse_constant=pytest.fail) == report
    assert report["intervals"]["default"]["rmse"] == [None, None] and report["morans_i"] == {}
    assert report["verdict"][0]["outcome"] == "too few days"
    assert "One day gives no intervals" in (tmp_path / "one.html").read_text()
    assert "overload" not in report["reliability"] and "default without radar" not in report["entries"]


def test_simulated_traffic_is_labelled_in_every_caption_and_training_overlap_is_flagged(run_backtest, tmp_path):
    report = run_backtest("delay --simulated 3 --simulated-days 1 --times 4 --lead-min 0 60")
    page = Page(tmp_path / "backtest-delay.html")
    captions = page.get_texts("caption", "figcaption")
    assert len(captions) == len(page.get_texts("table", "figure")) > 8
    assert report["simulated"] and all("simulated" in caption for caption in captions)
    assert "default was trained on this simulated world" in report["warnings"][0]


def test_map_has_north_up_and_omits_a_remote_airport_with_few_flights():
    shapes = build_airport_shapes(["KSEA", "KMIA", "KBOS", "PGUM"])
    locations = [
        LocationScores(code, shape.lat, shape.lon, 5 if code == "PGUM" else 500, {}, {})
        for code, shape in shapes.items()
    ]
    error_map = build_map(locations, shapes, "arrival airport")
    seattle, miami, boston = error_map.layers[0].features
    assert (
        0 < seattle.x < miami.x < boston.x < error_map.width and 0 < seattle.y < boston.y < miami.y < error_map.height
    )
    assert error_map.hidden_count == 1


def test_models_with_the_same_name_get_distinct_labels(files, run_backtest):
    shutil.copytree(PRETRAINED / "default", "mine/default")
    report = run_backtest("routes flights.parquet --model mine/default --model default")
    assert [method["label"] for method in report["methods"].values()][:2] == ["default", "default (2)"]
    assert report["verdict"][0]["difference"] == 0


@pytest.mark.parametrize(
    ("first_day", "last_day", "suffix", "expected"),
    [
        (5, 20, "", "overlaps the scored period"),
        (9.9, 20, "", "may overlap by some hours"),
        (10, 20, "", None),
        (-9, -1, "", None),
        (-7270, -7260, "", None),
        (-7270, -7260, ", starting from default", "from 2006-04-01 to 2006-04-24, which overlaps"),
    ],
)
def test_an_overlap_with_the_training_days_is_flagged(first_day, last_day, suffix, expected):
    source = Source("march.csv", UpdateLog(), (get_day(0).timestamp(), get_day(30).timestamp()))
    record = NetworkRecord(trained_on=source.describe(get_day(9.5).timestamp()) + suffix, command="", features=())
    period_s = get_day(first_day).timestamp(), get_day(last_day).timestamp()
    warnings = list(build_overlap_warnings(Bundle("mine", {"flow": Network(record, None)}), "flow", source, period_s))
    assert [expected in warning for warning in warnings] == [True] if expected else not warnings


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("flow {files} --report missing/report.html", "missing/report.html cannot be written"),
        ("flow {files} --report report.json", "must end in .html"),
        ("flow {files} --report sectors.html", "sectors.json is an input"),
        ("flow {files} --model default --model default", "given twice"),
        ("flow flights.parquet", "need --airspace"),
        ("delay flights.parquet", "no usable labels"),
        ("delay flights.parquet --lead-min 60 30", "shorter lead first"),
        ("routes flights.parquet --period 2020-01-01/2020-01-09", "no flight in it"),
    ],
)
def test_bad_input_is_rejected_and_writes_no_file(files, run_backtest, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        run_backtest(arguments.format(files=files))
    assert {file.name for file in tmp_path.iterdir()} == {"flights.parquet", "sectors.json"}
