"""The summary of a report in the terminal."""

from sectorcast_train.backtest.results import Backtest
from sectorcast_train.cli.shared import print_table
from sectorcast_train.reports.formatting import format_caption, format_interval, format_number

MAX_IMPORTANCE_ROWS = 6


def print_summary(backtest: Backtest) -> None:
    spec, report, _ = backtest
    metric_labels = [metric.label for metric in spec.metrics.values()]
    interval_label = f"{spec.metrics[spec.primary_metric].label}, {report.confidence:.0%}"
    for title, subset in {spec.title: report, **report.parts}.items():
        print_table(
            format_caption(report, f"{title[0].upper()}{title[1:]}: {subset.cases:,} {spec.cases_label}"),
            ["Method", *metric_labels, interval_label],
            (
                (
                    method.label,
                    *(format_number(subset.scores[key][name]) for name in spec.metrics),
                    format_interval(subset.intervals[key][spec.primary_metric]),
                )
                for key, method in report.methods.items()
            ),
        )
    print_table(format_caption(report, "Calibration"), ["Metric", "Value"], report.calibration.items())
    importance_rows = list(report.importance.items())[:MAX_IMPORTANCE_ROWS]
    print_table(format_caption(report, "Importance"), ["Input", "Value"], importance_rows)
    for comparison in report.verdict:
        interval = format_interval(comparison.interval, signed=True)
        suffix = f" ({report.confidence:.0%}: {interval})" if interval else ""
        print(f"{comparison.sentence} Difference {format_number(comparison.difference, signed=True)}{suffix}.")
