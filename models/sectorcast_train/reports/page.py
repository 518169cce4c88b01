"""Rendering a backtest as JSON, and as one HTML page that needs no script and no network."""

import math
from functools import partial
from importlib.metadata import version

import jinja2
import msgspec

from sectorcast_train.backtest.intervals import RESAMPLE_COUNT
from sectorcast_train.backtest.locations import MIN_LOCATION_CASES, MIN_LOCATION_COUNT, PERMUTATION_COUNT
from sectorcast_train.backtest.results import Backtest, ForecastSpec, Scores
from sectorcast_train.reports import charts, maps
from sectorcast_train.reports.formatting import format_caption, format_interval, format_number
from sectorcast_train.spatial.weights import NEAREST_NEIGHBOUR_COUNT

WORST_LOCATION_COUNT = 10


def render_json(backtest: Backtest) -> bytes:
    """An undefined score is null."""
    fields = msgspec.structs.asdict(backtest.report)
    return msgspec.json.encode({backtest.spec.scores_key: fields.pop("scores")} | fields) + b"\n"


def render_html(backtest: Backtest) -> str:
    spec, report, shapes = backtest
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_number,
        "interval": format_interval,
        "count": "{:,}".format,
        "caption": partial(format_caption, report),
    }
    environment.tests["finite"] = math.isfinite
    model_key = next(iter(report.methods))
    locations = report.by_place
    error_map = maps.build_map(locations, shapes, spec.location_kind) if locations else None
    return environment.get_template("report.html.j2").render(
        spec=spec,
        report=report,
        model_key=model_key,
        metric_label=spec.metrics[spec.primary_metric].label,
        version=version("sectorcast"),
        find_best_scores=partial(_find_best_scores, spec),
        charts=charts,
        map=error_map,
        error_scale=error_map and maps.build_error_scale([location.error[model_key] for location in locations]),
        bias_scale=error_map and maps.build_bias_scale([location.bias[model_key] for location in locations]),
        worst_locations=sorted(locations, key=lambda location: -location.error[model_key])[:WORST_LOCATION_COUNT],
        resample_count=RESAMPLE_COUNT,
        permutation_count=PERMUTATION_COUNT,
        neighbour_count=NEAREST_NEIGHBOUR_COUNT,
        min_location_cases=MIN_LOCATION_CASES,
        min_location_count=MIN_LOCATION_COUNT,
    )


def _find_best_scores(spec: ForecastSpec, subset: Scores) -> set[tuple[str, str]]:
    """Return (method, metric) for the scores that are nearest to each metric's ideal."""
    best = set()
    for name, metric in spec.metrics.items():
        distances = {key: abs(scores[name] - metric.ideal) for key, scores in subset.scores.items()}
        min_distance = min(filter(math.isfinite, distances.values()), default=None)
        best |= {(key, name) for key, distance in distances.items() if distance == min_distance}
    return best
