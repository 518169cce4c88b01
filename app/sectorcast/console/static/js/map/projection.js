// An equirectangular projection, true to shape at the central latitude. Sector edges and radar grids stay straight.
// A map unit is one degree of latitude, and y increases southwards.

const RADIANS_PER_DEGREE = Math.PI / 180;
const MIN_LON_SCALE = 0.2;

/** Add the multiple of 360° that brings `lon` closest to `referenceLon`. */
const unwrapLongitude = (lon, referenceLon) => lon + 360 * Math.round((referenceLon - lon) / 360);

/** Remove the 360° discontinuities where a line crosses the antimeridian. */
function unwrapLine(line) {
  let previousLon = line[0][0];
  return line.map(([lon, lat]) => {
    previousLon = unwrapLongitude(lon, previousLon);
    return [previousLon, lat];
  });
}

function computeBounds(lines) {
  const bounds = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const line of lines) {
    for (const [x, y] of line) {
      bounds.left = Math.min(bounds.left, x);
      bounds.right = Math.max(bounds.right, x);
      bounds.top = Math.min(bounds.top, y);
      bounds.bottom = Math.max(bounds.bottom, y);
    }
  }
  return bounds;
}

/** Return the circular mean, which is also correct for points on both sides of the antimeridian. */
function computeMeanLongitude(points) {
  const sumComponent = (getComponent) => points.reduce((sum, [lon]) => sum + getComponent(lon * RADIANS_PER_DEGREE), 0);
  return Math.atan2(sumComponent(Math.sin), sumComponent(Math.cos)) / RADIANS_PER_DEGREE;
}

/** Create a projection centred on `referenceLines`, which are arrays of [lon, lat]. */
export function createProjection(referenceLines) {
  const centerLon = computeMeanLongitude(referenceLines.flat());
  const { top: minLat, bottom: maxLat } = computeBounds(referenceLines);
  const lonScale = Math.max(Math.cos(((minLat + maxLat) / 2) * RADIANS_PER_DEGREE), MIN_LON_SCALE);

  const projectPoint = (lon, lat) => [unwrapLongitude(lon, centerLon) * lonScale, -lat];

  function projectLine(line, mayCrossAntimeridian) {
    const continuousLine = mayCrossAntimeridian ? unwrapLine(line) : line;
    const { left, right } = computeBounds([continuousLine]);
    const middleLon = (left + right) / 2;
    const lonOffset = unwrapLongitude(middleLon, centerLon) - middleLon;
    return continuousLine.map(([lon, lat]) => [(lon + lonOffset) * lonScale, -lat]);
  }

  /** Sector outlines do not need `mayCrossAntimeridian`: the service splits them there. */
  function projectShape(lines, { mayCrossAntimeridian = false } = {}) {
    const projectedLines = lines.map((line) => projectLine(line, mayCrossAntimeridian));
    const path = new Path2D();
    for (const line of projectedLines) line.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
    return { path, ...computeBounds(projectedLines) };
  }

  return { projectPoint, projectShape, bounds: computeBounds(referenceLines.map((line) => projectLine(line, true))) };
}
