import io
import json

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from sectorcast.inference.onnx_session import Session
from sectorcast.utils.errors import InputError
from sectorcast_train.cli import distill as command
from sectorcast_train.spatial.neighbourhood import REMEDIES
from sectorcast_train.spatial.search import TEACHERS
from sectorcast_train.spatial.table import MAX_ROWS, DatasetOptions, read_spatial_dataset
from sectorcast_train.spatial.weights import WEIGHT_BUILDERS


def load_table(table, target="price", **options):
    return read_spatial_dataset(table.write_csv().encode(), DatasetOptions(target, **options), 0)


@pytest.fixture
def run_distill(tmp_path):
    app = typer.Typer()
    app.command()(command.distill)

    def invoke(table, *options):
        table.write_csv(tmp_path / "towns.csv")
        return CliRunner().invoke(app, [str(tmp_path / "towns.csv"), *options], catch_exceptions=False)

    return invoke


def test_three_class_table_is_distilled_and_exported_to_onnx(run_distill, towns, tmp_path):
    price = pl.col("price")
    band = pl.when(price < 18).then(pl.lit("low")).when(price < 21).then(pl.lit("mid")).otherwise(pl.lit("=high"))
    table = towns.with_columns(band=band)
    options = ["--exclude=price", "--effort=0.06", "--teacher=sdm", "--remedy=lagged", f"--out={tmp_path / 's.onnx'}"]
    report = json.loads(run_distill(table, "--target=BAND", "--json", *options).stdout)
    assert (report["classes"], report["features"]) == (["=high", "low", "mid"], ["rooms", "noise"])
    assert report["teacher_auc"] > 0.9
    assert report["student_auc"] > 0.7
    assert {"baseline_mse", "student_mse", "student_morans_i"} < set(report)
    inputs = {name: np.ascontiguousarray(table[report[name]].to_numpy()) for name in ("features", "coordinates")}
    (probabilities,) = Session((tmp_path / "s.onnx").read_bytes()).run(inputs)
    assert np.mean(np.array(report["classes"])[probabilities.argmax(axis=1)] == table["band"].to_numpy()) > 0.55


def test_printed_report_does_not_interpret_markup_in_feature_names(run_distill, towns):
    table = towns.head(30).rename({"noise": "[bold]noise"})
    result = run_distill(table, "--target=price", "--effort=0.01", "--ablate")
    assert "Features: rooms, [bold]noise" in result.stderr
    assert all(
        text in result.stdout
        for text in ("Chosen on 4 validation rows", "Undistilled network", "[bold]noise", "Ablation")
    )


def test_options_list_every_teacher_weight_and_remedy():
    assert set(command.Model) == {teacher.model for teacher in TEACHERS}
    assert (set(command.Weights), set(command.Remedy)) == (set(WEIGHT_BUILDERS), set(REMEDIES))


def test_ids_text_and_copies_of_the_target_are_excluded_from_features(towns):
    counter = pl.int_range(pl.len())
    table = towns.with_columns(
        name=pl.lit("a"), serial=counter, county_fips=counter * 7, TOWNNO=counter // 9, log_price=pl.col("price").log(),
        x=pl.col("LON") * 9, y=pl.col("Lat") * 9, year=2020, row=counter % 4, humid=counter % 7,
        river=pl.when(counter % 3 == 0).then(pl.lit("Yes")).otherwise(pl.lit("no")),
    )  # fmt: skip
    loaded = load_table(table)
    assert loaded.dataset.feature_names == ("rooms", "noise", "ROW", "humid", "river")
    assert (loaded.coordinate_names, loaded.excluded_columns["log_price"]) == (
        ("Lat", "LON"),
        "nearly a copy of the target",
    )
    explicit = load_table(table, features=["log price", "serial"])
    assert explicit.dataset.feature_names == ("log_price", "serial")
    assert "nearly a copy" in explicit.warnings[0]


def test_spreadsheet_csv_and_parquet_give_the_same_dataset(towns):
    parquet = io.BytesIO()
    towns.write_parquet(parquet)
    spreadsheet_csv = "\ufeffTowns of 2020\r\n\r\n" + towns.write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    )
    for content in (spreadsheet_csv.encode(), parquet.getvalue()):
        dataset = read_spatial_dataset(content, DatasetOptions("Price"), 0).dataset
        np.testing.assert_array_equal(dataset.inputs.features_and_coordinates, towns["rooms", "noise", "Lat", "LON"])
        np.testing.assert_array_equal(dataset.target[:, 0], towns["price"])


def test_coordinates_become_features_if_there_are_no_others(towns):
    loaded = load_table(towns.select("price", n=pl.col("Lat") * 1e5, e=pl.col("LON") * 1e5), x_y=("e", "n"))
    assert (loaded.dataset.inputs.is_geographic, loaded.dataset.feature_names) == (False, ("e", "n"))


def test_rows_without_a_target_are_dropped_with_a_warning(towns):
    loaded = load_table(towns.with_columns(pl.when(pl.int_range(pl.len()) >= 3).then("price")), threshold=20)
    assert loaded.warnings == ["3 of 200 rows have no target or no position, and are left out"]
    np.testing.assert_array_equal(loaded.dataset.target[:, 1], towns["price"][3:] > 20)


def test_spreadsheet_total_row_is_dropped(towns):
    table = pl.concat([towns, towns.sum().with_columns(name=pl.lit("Total"))], how="diagonal")
    loaded = load_table(table.rename({"Lat": "Y", "LON": "X"}))
    assert (len(loaded.dataset), loaded.warnings) == (200, ["row 202 is a total, and is left out"])


@pytest.mark.parametrize(
    ("modify", "options", "expected_error"),
    [
        (lambda table: table.drop("price"), {}, "no column named 'price'"),
        (lambda table: table.drop("Lat"), {}, "no coordinates"),
        (lambda table: table.head(12), {}, "12 distinct locations"),
        (lambda table: table.clear(), {}, "0 distinct locations"),
        (lambda table: table.with_columns(Lat=pl.col("Lat") * 1000), {}, "row 2: .* is not a latitude"),
        (lambda table: table.with_columns(price=1), {}, "'price' is constant in all 128 training rows"),
        (
            lambda table: table.with_columns(table["rooms"].cast(pl.String).scatter(4, "four")),
            {},
            "row 6, rooms: 'four'",
        ),
        (
            lambda table: table.with_columns(table["price"].cast(pl.String).scatter(4, "high")),
            {},
            "row 6, price: 'high'",
        ),
        (lambda table: table.sample(MAX_ROWS + 1, with_replacement=True, seed=0), {}, "10,001 rows"),
        (lambda table: table, {"features": ["rooms", "PRICE"]}, "is the target"),
        (lambda table: table, {"classify": True}, "200 classes"),
        (lambda table: table.with_columns(price=pl.format("${}", "price")), {}, "write them as plain numbers"),
    ],
)
def test_invalid_table_error_names_the_cause(towns, modify, options, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_table(modify(towns), **options)
