// The map of a city pair's flights and route clusters, on top of the charging zones.

import { createMap } from "../map/map.js";
import { getThemeColor } from "../theme.js";
import { createElement, setChildren } from "../ui/dom.js";
import { formatInteger, formatNumber, formatPercent, formatTime } from "../ui/format.js";
import { createColorScale, getClassIndex } from "../ui/scales.js";

const CLASS_COUNT = 5;
const HIT_TOLERANCE_PX = 3;
// What the lines can be coloured by. Each key but `cluster` is a field of the `/route-analysis` response.
export const ROUTE_METRICS = {
  cluster: { label: "Cluster" },
  length_nm: { label: "Length", title: "Length, NM", formatValue: formatInteger },
  charges_eur: { label: "Charges", title: "Route charges, EUR", formatValue: formatInteger },
  duration_min: { label: "Duration", title: "Flying time, min", formatValue: formatInteger },
  regulated_share: { label: "Congestion", title: "Regulated flights of the cluster", formatValue: formatPercent },
};

/** Return the lower bounds of CLASS_COUNT classes of equal width, or a single bound if all values are equal. */
function computeClassBounds(values) {
  const min = Math.min(...values);
  const max = Math.max(...values);
  return max > min
    ? Array.from({ length: CLASS_COUNT }, (_, index) => min + (index * (max - min)) / CLASS_COUNT)
    : [min];
}

function createLineTooltip({ item, route, isCluster }) {
  const details = [
    `${formatNumber(item.length_nm)} NM`,
    `${formatNumber(item.duration_min)} min`,
    `€${formatNumber(item.charges_eur)}`,
  ];
  return [
    createElement("b", isCluster ? `Route ${route.name}, mean of ${item.flights}` : item.id),
    createElement("div", details.join(" · ")),
    !isCluster &&
      createElement(
        "div",
        `Route ${route.name}, arrival ${formatTime(item.arrival)}${item.regulated ? ", regulated" : ""}`,
      ),
  ];
}

export function createRouteMap() {
  const map = createMap("Map of the routes", drawLayers, findTarget);
  let analysis = null;
  let metricName = "cluster";
  let zones = [];
  let zoneClassBounds = [];
  // A line is {item, route, isCluster, shape}. `item` is a flight on `route`, or for a cluster `route` itself.
  let lines = [];
  let getLineColorName = null;

  function drawLabels(renderer) {
    const { projectPoint } = map.projection;
    const { path } = lines[0].item;
    renderer.drawLabel(analysis.pair.adep, projectPoint(...path[0]));
    renderer.drawLabel(analysis.pair.ades, projectPoint(...path.at(-1)));
    for (const { route } of lines.filter((line) => line.isCluster)) {
      renderer.drawLabel(route.name, projectPoint(...route.path[Math.floor(route.path.length / 2)]));
    }
    for (const zone of zones) {
      const centroid = renderer.findVisibleCentroid(zone.shape);
      if (centroid)
        renderer.drawLabel(`${zone.id} · €${formatNumber(zone.rateEur)}`, centroid, { color: getThemeColor("muted") });
    }
  }

  function drawLayers(renderer, coastLayer) {
    for (const { shape, rateEur } of zones) {
      renderer.fillShape(shape, getThemeColor(`zone-${getClassIndex(rateEur, zoneClassBounds.slice(1))}`));
    }
    renderer.drawLayer(coastLayer);
    zones.forEach((zone) => renderer.strokeShape(zone.shape, getThemeColor("boundary"), zone.hasTrialRate ? 2.5 : 1));
    for (const line of lines) {
      const color = getThemeColor(getLineColorName(line));
      if (line.isCluster) {
        renderer.strokeShape(line.shape, getThemeColor("panel"), 6, 0.8);
        renderer.strokeShape(line.shape, color, 3.5);
      } else {
        renderer.strokeShape(line.shape, color, 1.2, 0.65);
      }
    }
    drawLabels(renderer);
  }

  function findTarget(renderer, point) {
    const line = lines.findLast(({ shape }) => renderer.isNearPath(shape, point, HIT_TOLERANCE_PX));
    if (line) return { tooltip: createLineTooltip(line) };
    const zone = zones.find(({ shape }) => renderer.containsPoint(shape, point));
    if (!zone) return null;
    return {
      tooltip: [createElement("b", zone.id), createElement("div", `Unit rate €${formatNumber(zone.rateEur, 2)}`)],
    };
  }

  function setColorMetric(name) {
    metricName = name;
    const getValue = ({ item, route }) => item[name] ?? route[name] ?? null;
    const values = lines.map(getValue).filter((value) => value !== null);
    const classBounds = computeClassBounds(values);
    getLineColorName = (line) => {
      if (name === "cluster") return line.route.colorName;
      return getValue(line) === null ? "route-other" : `value-${getClassIndex(getValue(line), classBounds.slice(1))}`;
    };
    const { title, formatValue } = ROUTE_METRICS[name];
    setChildren(
      map.legends,
      values.length > 0 && createColorScale(title, "value", classBounds.map(formatValue)),
      zones.length > 0 && createColorScale("Unit rate, EUR", "zone", zoneClassBounds.map(formatInteger)),
      createElement("span.muted", "Thick: a cluster. Thin: a flight."),
    );
    map.requestRedraw();
  }

  function showAnalysis(newAnalysis, trialRateByZone, isSimulated) {
    const isSamePair = analysis?.pair.adep === newAnalysis.pair.adep && analysis.pair.ades === newAnalysis.pair.ades;
    analysis = newAnalysis;
    if (!isSamePair) map.fitToLines(analysis.flights.map((flight) => flight.path));
    const { projectShape } = map.projection;
    zones = analysis.zones.map(({ outline: { id, rings }, unit_rate_eur }) => ({
      id,
      rateEur: trialRateByZone.get(id) ?? unit_rate_eur,
      hasTrialRate: trialRateByZone.has(id),
      shape: projectShape(rings),
    }));
    // The classes ignore trial rates, so that a trial does not recolour the other zones.
    zoneClassBounds = computeClassBounds(analysis.zones.map((zone) => zone.unit_rate_eur));
    const buildLine = (item, route) => ({
      item,
      route,
      isCluster: item === route,
      shape: projectShape([item.path], { mayCrossAntimeridian: true }),
    });
    const findRoute = (flight) => analysis.routes.find(({ id }) => id === flight.route_id);
    lines = [
      ...analysis.flights.map((flight) => buildLine(flight, findRoute(flight))),
      ...analysis.routes.filter(({ path }) => path).map((route) => buildLine(route, route)),
    ];
    setChildren(map.badges, isSimulated && createElement("span.tag.warning", "Simulated"));
    setColorMetric(metricName);
  }

  return { element: map.element, showAnalysis, setColorMetric };
}
