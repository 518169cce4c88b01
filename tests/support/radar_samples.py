"""The same 2 x 2 radar frame in every supported format."""

import io
import struct
from datetime import UTC, datetime

import cv2
import h5py
import numpy as np
import rasterio
from pyproj import Proj
from scipy.io import netcdf_file

FRAME_TIME = datetime(2026, 8, 19, 11, 5, tzinfo=UTC)
RAW_VALUES = np.array([[0, 255], [144, 64]], np.uint8)
EXPECTED_DBZ = [[-np.inf, np.nan], [40, 0]]
LAEA = "+proj=laea +lat_0=50 +lon_0=10 +ellps=WGS84"


def build_odim(raw=RAW_VALUES, modify=lambda file: None, **what):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.create_group("what").attrs.update(object=np.bytes_("COMP"), date="20260819", time="110500")
        lon, lat = Proj(LAEA)(-20_000, 20_000, inverse=True)
        file.create_group("where").attrs.update(projdef=LAEA, UL_lon=lon, UL_lat=lat, xscale=2e4, yscale=2e4)
        file.create_dataset("dataset1/data1/data", data=raw, compression="gzip")
        file.create_group("dataset1/what").attrs.update(gain=7.0, offset=-32.0, nodata=255.0, undetect=0.0)
        file.create_group("dataset1/data1/what").attrs.update({"quantity": "DBZH", "gain": 0.5} | what)
        modify(file)
    return content.getvalue()


def build_netcdf_variables(**attributes):
    """Return variables with south-to-north rows, km coordinates with a false origin, and a time with a UTC offset."""
    echo = {
        "units": "dBZ",
        "scale_factor": 0.5,
        "add_offset": -32.0,
        "_FillValue": np.int16(255),
        "grid_mapping": "crs",
    }
    crs = {
        "grid_mapping_name": "lambert_azimuthal_equal_area",
        "latitude_of_projection_origin": 50.0,
        "longitude_of_projection_origin": 10.0,
        "false_easting": 100.0,
        "false_northing": 0.0,
    }
    return {
        "time": (("time",), np.array([5.0]), {"units": "minutes since 2026-8-19 13:00:00 +2:00"}),
        "y": (("y",), np.array([-10.0, 10]), {"units": "km"}),
        "x": (("x",), np.array([90.0, 110]), {"units": "km"}),
        "crs": ((), np.array(0, np.int32), crs),
        "echo": (("time", "y", "x"), RAW_VALUES[None, ::-1].astype(np.int16), echo | attributes),
    }


def build_netcdf4(variables=None):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, (dimensions, values, attributes) in (variables or build_netcdf_variables()).items():
            file.create_dataset(name, data=values).attrs.update(attributes)
            for axis, dimension in enumerate(dimensions):
                if dimension == name:
                    file[name].make_scale()
                else:
                    file[name].dims[axis].attach_scale(file[dimension])
    return content.getvalue()


def build_netcdf3():
    content = io.BytesIO()
    with netcdf_file(content, "w") as file:
        for name, (dimensions, values, attributes) in build_netcdf_variables().items():
            if dimensions == (name,):
                file.createDimension(name, len(values))
            variable = file.createVariable(name, values.dtype, dimensions)
            variable.data[...] = values
            variable._attributes.update(attributes)
        file.flush()
        return content.getvalue()


def build_geotiff(has_metadata=True):
    georeferencing = {"crs": LAEA, "transform": rasterio.Affine(2e4, 0, -2e4, 0, -2e4, 2e4)}
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff", width=2, height=2, count=1, dtype="uint8", nodata=255, **georeferencing
        ) as image:
            image.write(RAW_VALUES, 1)
            if has_metadata:
                image.scales, image.offsets, image.units = [0.5], [-32], ["dBZ"]
                image.update_tags(time=FRAME_TIME.isoformat())
        return memory.read()


def build_mrms(values=((-99, -999), (40, 0)), product=(10, 0), side_pixels=2):
    def build_section(number, body):
        return struct.pack(">IB", len(body) + 5, number) + body

    png = cv2.imencode(".png", np.rint(np.array(values) * 10 + 9990).astype(np.uint16))[1].tobytes()
    corners = struct.pack(">IIBIIIIB", 50_100_000, 9_900_000, 48, 49_900_000, 10_100_000, 200_000, 200_000, 0)
    body = b"".join(
        [
            build_section(1, struct.pack(">HHBBBH5BBB", 161, 0, 255, 1, 3, 2026, 8, 19, 11, 5, 0, 2, 7)),
            build_section(
                3,
                struct.pack(">BIBBH16x4I", 0, side_pixels * side_pixels, 0, 0, 0, side_pixels, side_pixels, 0, 0)
                + corners,
            ),
            build_section(4, struct.pack(">4xBB23x", *product)),
            build_section(5, struct.pack(">IHfHHBB", side_pixels * side_pixels, 41, -9990, 0, 1, 16, 0)),
            build_section(6, b"\xff"),
            build_section(7, png),
        ]
    )
    return struct.pack(">4s2xBBQ", b"GRIB", 209, 2, len(body) + 20) + body + b"7777"
