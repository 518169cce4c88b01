"""Builders of workbooks and GIS files."""

import io
from datetime import date, time

import numpy as np
import pyogrio.raw
import shapely
import xlsxwriter
from pyproj import Transformer

SECTOR_BOXES = {"WEST": (0, 48, 2, 52), "EAST": (2, 48, 4, 52)}


def build_workbook(**rows_by_sheet):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as workbook:
        time_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for column_index, value in enumerate(row):
                    sheet.write(row_index, column_index, value, time_format if isinstance(value, date | time) else None)
    return content.getvalue()


def write_gis_file(path, driver, crs="EPSG:4326", id_field="id", **options):
    """Write `SECTOR_BOXES`, of which EAST starts at FL245, and return the paths of the dataset's files."""
    transform = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    boxes = shapely.transform([shapely.box(*box) for box in SECTOR_BOXES.values()], transform, interleaved=False)
    columns = {id_field: np.array(list(SECTOR_BOXES), object), "floor_fl": np.array([np.nan, 245])}
    wkb = shapely.to_wkb(boxes)
    pyogrio.raw.write(
        path, wkb, list(columns.values()), list(columns), driver=driver, geometry_type="Polygon", crs=crs, **options
    )
    return sorted(path.parent.glob(f"{path.stem}.*"))
