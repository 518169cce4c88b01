"""Radar nowcasting: advection by optical flow, with blur that grows and confidence that decays with lead time."""

import numpy as np

from sectorcast.engine.weather.cell_statistics import (
    FRACTION_SCALE,
    KNOWN_LAYER,
    LIGHT_LAYER,
    REFLECTIVITY_LAYER,
    ReflectivityStatistics,
)
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import HOUR_S

HORIZON_S = 3 * HOUR_S
# The growth of the uncertainty in a storm's position, as the standard deviation of a Gaussian blur.
BLUR_KM_PER_HOUR = 10.0
_MAX_BLUR_CELLS = 16.0
_FLOW_WINDOW_CELLS = 15
_MOTION_PATCH_CELLS = 8
_CODE_OF_10_DBZ = 84


def compute_confidence(lead_s: Floats) -> Floats:
    """Decays from 1 at the observation time to 0 at `HORIZON_S`."""
    return np.clip(1 - lead_s / HORIZON_S, 0, 1) ** 2


def estimate_motion(earlier: ReflectivityStatistics, later: ReflectivityStatistics, interval_s: float) -> Floats:
    """Return [rows, columns, 2]: eastward and southward cells per second. Clear cells move with nearby echoes."""
    import cv2

    # Mask the cells without coverage in either frame, so that a coverage boundary is not tracked as a storm edge.
    min_coverage = np.minimum(earlier.fractions[..., KNOWN_LAYER], later.fractions[..., KNOWN_LAYER])
    is_covered = min_coverage > FRACTION_SCALE // 2
    earlier_image = np.where(is_covered, _build_tracking_image(earlier), 0)
    later_image = np.where(is_covered, _build_tracking_image(later), 0)
    backward_flow = cv2.calcOpticalFlowFarneback(
        later_image,
        earlier_image,
        None,
        pyr_scale=0.5,
        levels=3,
        winsize=_FLOW_WINDOW_CELLS,
        iterations=2,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )
    rows, columns = later_image.shape
    patch_counts = (-(-columns // _MOTION_PATCH_CELLS), -(-rows // _MOTION_PATCH_CELLS))
    weight = later_image / FRACTION_SCALE
    weighted_flow = cv2.merge([backward_flow[..., 0] * weight, backward_flow[..., 1] * weight, weight])
    patches = cv2.resize(weighted_flow, patch_counts, interpolation=cv2.INTER_AREA)
    # Smooth at three scales with decreasing weight: local, regional and the global mean.
    local, regional = (cv2.GaussianBlur(patches, (0, 0), sigma) for sigma in (1.5, 5))
    smoothed = local + 0.05 * regional + 0.005 * patches.mean((0, 1))
    motion = -smoothed[..., :2] / np.maximum(smoothed[..., 2:], 1e-12) / interval_s
    return np.asarray(cv2.resize(motion, (columns, rows)), np.float32)


def advect(latest: ReflectivityStatistics, motion: Floats, leads_s: Floats, cell_km: float) -> ReflectivityStatistics:
    """Return one time step per lead time. Cells advected from outside the radar coverage are unknown."""
    import cv2

    rows, columns = motion.shape[:2]
    forecast = ReflectivityStatistics.create_unknown(len(leads_s), rows, columns)
    coordinates = np.dstack(np.meshgrid(np.arange(columns, dtype=np.float32), np.arange(rows, dtype=np.float32)))
    confidences = compute_confidence(leads_s).tolist()
    for step, lead_s in enumerate(leads_s.tolist()):
        source = cv2.scaleAdd(motion, -lead_s, coordinates)
        advected = cv2.remap(latest.fractions, source, None, cv2.INTER_LINEAR)
        blur_cells = min(BLUR_KM_PER_HOUR * lead_s / HOUR_S / cell_km, _MAX_BLUR_CELLS)
        blurred = cv2.GaussianBlur(advected, (0, 0), blur_cells)
        cv2.convertScaleAbs(blurred, forecast.fractions[step], confidences[step])
        cv2.remap(latest.maxima, source, None, cv2.INTER_NEAREST, forecast.maxima[step])
    return forecast


def forecast_persistence(latest: ReflectivityStatistics, leads_s: Floats) -> ReflectivityStatistics:
    """Repeat `latest` with decaying confidence, for per-sector values, which have no coordinates to advect."""
    fractions = np.rint(compute_confidence(leads_s)[:, None, None, None] * latest.fractions).astype(np.uint8)
    return ReflectivityStatistics(fractions, np.repeat(latest.maxima[None], len(leads_s), axis=0))


def _build_tracking_image(statistics: ReflectivityStatistics) -> Floats:
    """Fractions resolve motion within a cell. Reflectivity adds texture in weak and in widespread rain."""
    layers = statistics.fractions[..., LIGHT_LAYER:].astype(np.float32)
    above_10_dbz = np.maximum(statistics.maxima[..., REFLECTIVITY_LAYER].astype(np.float32) - _CODE_OF_10_DBZ, 0)
    return layers[..., 0] + layers[..., 1] + layers[..., 2] + above_10_dbz
