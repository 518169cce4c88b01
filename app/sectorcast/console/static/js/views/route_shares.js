// Stacked bars that show each route's share of a group of flights.

import { buildColorStyle, createElement } from "../ui/dom.js";
import { formatNumber, formatPercent } from "../ui/format.js";

// The first hour of each arrival-time class. They are the route choice paper's, with the first and last split in two.
const ARRIVAL_CLASS_START_HOURS = [0, 8, 12, 16, 20];
const MAX_AIRLINE_ROWS = 8;
const MIN_SHARE_FOR_NAME = 0.3;
const MIN_SHARE_FOR_PERCENT = 0.14;

function formatSegmentText(route, share) {
  if (share >= MIN_SHARE_FOR_NAME) return `${route.name} ${formatPercent(share)}`;
  return share >= MIN_SHARE_FOR_PERCENT ? formatPercent(share) : null;
}

function createSegment(route, share) {
  const style = {
    ...buildColorStyle(route.colorName),
    color: `var(--on-${route.colorName}, black)`,
    flex: `${1000 * share} 1 0`,
  };
  return createElement(
    "span",
    { style, title: `${route.name}: ${formatPercent(share)}` },
    formatSegmentText(route, share),
  );
}

/** Each row is [label, getShare(route), note]. */
export function createShareBars(routes, rows) {
  const createRow = ([label, getShare, note]) => {
    const description = routes.map((route) => `${route.name} ${formatPercent(getShare(route))}`).join(", ");
    const segments = routes
      .filter((route) => getShare(route) > 0)
      .map((route) => createSegment(route, getShare(route)));
    const bar = createElement("div.share-bar", { role: "img", "aria-label": `${label}: ${description}` }, segments);
    return [createElement("span", label), bar, createElement("span.muted.number", note)];
  };
  return createElement("div.share-bars", rows.map(createRow));
}

const buildGroupRow = ([label, flights]) => [
  label,
  (route) => flights.filter((flight) => flight.route_id === route.id).length / flights.length,
  formatNumber(flights.length),
];

export function createAirlineShares({ routes, flights }) {
  const groups = [...Map.groupBy(flights, (flight) => flight.airline ?? "Unknown")];
  groups.sort((a, b) => b[1].length - a[1].length);
  const otherFlights = groups.splice(MAX_AIRLINE_ROWS).flatMap(([, groupFlights]) => groupFlights);
  if (otherFlights.length) groups.push(["Others", otherFlights]);
  return createShareBars(routes, groups.map(buildGroupRow));
}

const getArrivalClass = (flight) =>
  ARRIVAL_CLASS_START_HOURS.findLastIndex((hour) => hour <= new Date(flight.arrival).getUTCHours());

function formatArrivalClass(index) {
  const hours = [ARRIVAL_CLASS_START_HOURS[index], ARRIVAL_CLASS_START_HOURS[index + 1] ?? 24];
  return hours.map((hour) => String(hour).padStart(2, "0")).join("–");
}

export function createArrivalShares({ routes, flights }) {
  const groups = [...Map.groupBy(flights, getArrivalClass)].sort((a, b) => a[0] - b[0]);
  const rows = groups.map(([index, groupFlights]) => buildGroupRow([formatArrivalClass(index), groupFlights]));
  return createShareBars(routes, rows);
}
