// Flight markers on the map.

import { getThemeColor } from "../theme.js";

const HIT_RADIUS_PX = 6;
// Above this count, markers are smaller and have no halo.
const MAX_LARGE_MARKERS = 1000;
// Vertices as [forward, right], in units of the marker size.
const ARROWHEAD = [
  [1, 0],
  [-0.8, 0.6],
  [-0.4, 0],
  [-0.8, -0.6],
];

/** Return a marker for each flight within the level band. `frame` is one frame of the `/positions` response. */
export const buildFlightMarkers = (frame, projection, { floorFl, ceilingFl }) =>
  frame.flight
    .map((flightIndex, row) => ({
      flightIndex,
      fl: frame.fl[row],
      point: projection.projectPoint(frame.lon[row], frame.lat[row]),
      headingRad: (frame.heading_deg[row] * Math.PI) / 180,
    }))
    .filter(({ fl }) => Math.max(fl, 0) >= floorFl && fl < ceilingFl);

export function drawFlightMarkers(renderer, markers) {
  const isLarge = markers.length <= MAX_LARGE_MARKERS;
  const sizePx = isLarge ? 4.4 : 2.6;
  for (const { point, headingRad } of markers) {
    const eastPx = Math.sin(headingRad) * sizePx;
    const northPx = Math.cos(headingRad) * sizePx;
    const vertices = ARROWHEAD.map(([forward, right]) => [
      forward * eastPx + right * northPx,
      right * eastPx - forward * northPx,
    ]);
    renderer.drawMarker(point, vertices, getThemeColor("flight"), isLarge);
  }
}

/** `x` and `y` are in map units. */
export function findFlightMarker(renderer, markers, [x, y]) {
  return markers.find(({ point }) => Math.hypot(point[0] - x, point[1] - y) * renderer.scale < HIT_RADIUS_PX);
}
