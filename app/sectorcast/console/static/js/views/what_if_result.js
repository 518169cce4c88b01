// Compares the forecast with a trial regulation ("after") to the snapshot's forecast without it ("before").

import { postJson } from "../api.js";
import { rankHotspots } from "../hotspots.js";
import { labelRegulation } from "../measures.js";
import { BINS_PER_HOUR, BIN_COUNT, CURRENT_BIN, buildSectorSeries, findForecastMax } from "../series.js";
import { createChart } from "../ui/chart.js";
import { createElement, createMetrics, createPanel, setChildren } from "../ui/dom.js";
import { capitalizeText, formatCount, formatNumber, formatPeriod, formatSigned, formatTime } from "../ui/format.js";
import { createLoadValue, createProbabilityValue } from "../ui/scales.js";
import { createTable } from "../ui/table.js";
import { formatLocation } from "./regulation_list.js";
import { buildBarClasses, buildLimitLegend } from "./sector.js";
import { buildHourLabels } from "./timeline.js";

// A sector that is neither regulated nor adjacent is listed if its hourly entries change by at least this much.
const MIN_ENTRIES_CHANGE = 0.5;
// A sector's relation to the regulated one, in display order.
const RELATION = { regulated: 0, adjacent: 1, other: 2 };

/**
 * A row is {name, relationLabel, quantity, before, after, limits}, where `before` and `after` are hourly counts per bin.
 * A sector's row also has `sectorBefore` and `sectorAfter`. `regulatedId` is undefined for an airport regulation.
 */
function buildSectorRows(snapshot, flow, regulatedId) {
  const adjacentIds = new Set(snapshot.sectorById.get(regulatedId)?.neighbours);
  const relationLabels = ["Regulated", "Next door", regulatedId ? "Further off" : "On the way"];
  const getRelation = (id) => {
    if (id === regulatedId) return RELATION.regulated;
    return adjacentIds.has(id) ? RELATION.adjacent : RELATION.other;
  };
  const rows = buildSectorSeries(snapshot, flow).map((sectorAfter, index) => {
    const sectorBefore = snapshot.sectors[index];
    const before = sectorBefore.hourlyEntries.values;
    const { values: after, limits } = sectorAfter.hourlyEntries;
    const relation = getRelation(sectorAfter.id);
    const maxChange = findForecastMax(after.map((value, bin) => Math.abs(value - before[bin])));
    return {
      name: sectorAfter.id,
      relation,
      relationLabel: relationLabels[relation],
      quantity: "entries",
      before,
      after,
      limits,
      sectorBefore,
      sectorAfter,
      maxChange,
    };
  });
  return rows
    .filter(
      ({ relation, sectorAfter }) => relation === RELATION.regulated || sectorAfter.isOpen.includes(true, CURRENT_BIN),
    )
    .filter(({ relation, maxChange }) => relation !== RELATION.other || maxChange >= MIN_ENTRIES_CHANGE)
    .sort((a, b) => a.relation - b.relation || b.maxChange - a.maxChange);
}

const fetchAirportCounts = (snapshot, airport, regulations = snapshot.request.regulations) =>
  postJson("airport-counts", { ...snapshot.buildPeriodRequest(0, BIN_COUNT), airport, regulations });

const buildAirportRow = (quantity, before, after) => ({
  name: before.airport,
  relationLabel: "Regulated",
  quantity,
  before: before[quantity].regulated,
  after: after[quantity].regulated,
  limits: before.times.map(() => before[quantity].capacity_per_hour),
});

export async function runTrial(snapshot, typedLocation, periods) {
  const [[movement, airportCode]] = Object.entries(typedLocation);
  const airportBefore = typedLocation.sector ? null : await fetchAirportCounts(snapshot, airportCode);
  // With the airport's ICAO code, the regulation has the same id whichever code was typed.
  const location = airportBefore ? { [movement]: airportBefore.airport } : typedLocation;
  const regulation = labelRegulation({ location, periods });
  const regulations = [...snapshot.request.regulations.filter(({ id }) => id !== regulation.id), regulation];
  const [flow, airportAfter] = await Promise.all([
    postJson("forecast/flow", { ...snapshot.flowRequest, regulations }),
    airportBefore && fetchAirportCounts(snapshot, airportCode, regulations),
  ]);
  const rejection = flow.rejected.find(({ input }) => input === "regulations");
  if (rejection) throw new Error(rejection.reason.replace(/^periods\[0\]: /, ""));
  const rows = buildSectorRows(snapshot, flow, location.sector);
  if (airportBefore) rows.unshift(buildAirportRow(movement, airportBefore, airportAfter));
  return { snapshot, regulation, flow, rows };
}

export function buildComparisonChartData({ getBinStartMs }, { name, quantity, before, after, limits, sectorAfter }) {
  const barClasses = buildBarClasses(after, limits);
  function describeBin(bin) {
    const period = formatPeriod(getBinStartMs(bin), getBinStartMs(bin + BINS_PER_HOUR));
    return `${period}: ${formatNumber(before[bin], 1)} before, ${formatNumber(after[bin], 1)} after`;
  }
  return {
    label: `${name}: ${quantity} per hour, before and after`,
    tickLabels: buildHourLabels(getBinStartMs),
    bars: after,
    barClasses,
    bandLow: sectorAfter?.hourlyEntries.p10,
    bandHigh: sectorAfter?.hourlyEntries.p90,
    line: before.map((value, bin) => (bin < CURRENT_BIN ? null : value)),
    limits,
    currentBin: CURRENT_BIN,
    legend: [
      ["Before", "text", "line"],
      ["After", "forecast"],
      sectorAfter && ["10–90% after", "forecast", "band"],
      buildLimitLegend("Capacity", limits),
      barClasses.includes("overload") && ["Over", "overload"],
    ],
    describeBin,
  };
}

/** An increase in delay or load is styled as negative, and a decrease as positive. */
export function createChangeValue(before, after, decimals = 0) {
  const text = formatSigned(after - before, decimals);
  const className = { "+": "negative", "−": "positive" }[text[0]] ?? "muted";
  return createElement(`span.${className}`, text);
}

function createTotals({ snapshot, flow }) {
  const buildMetric = (name, before, after) => [
    name,
    formatNumber(after),
    after === before ? "unchanged" : [createChangeValue(before, after), ` from ${formatNumber(before)}`],
  ];
  const buildQueueMetric = (name, field) =>
    buildMetric(name, Math.round(snapshot.flow.queue?.[field] ?? 0), Math.round(flow.queue?.[field] ?? 0));
  return createMetrics(
    buildQueueMetric("Total delay, min", "total_delay_min"),
    buildQueueMetric("Worst delay, min", "worst_delay_min"),
    buildQueueMetric("Delayed flights", "delayed_flights"),
    buildMetric("Hotspots", snapshot.hotspots.length, rankHotspots(flow, snapshot.getBinStartMs(BIN_COUNT)).length),
  );
}

/** Each numeric column shows the maximum of a series from `startBin` onwards. */
function buildColumns(startBin) {
  const buildMaxColumn = (label, getSeries, renderValue) => ({
    label,
    className: "number",
    getValue: (row) => (getSeries(row) ? findForecastMax(getSeries(row), startBin) : null),
    renderValue,
  });
  const formatHourlyCount = (count) => formatNumber(count, 1);
  const renderChange = (maxAfter, row) => createChangeValue(findForecastMax(row.before, startBin), maxAfter, 1);
  return [
    { label: "Location", className: "name", getValue: (row) => row.name },
    { label: "Where", getValue: (row) => row.relationLabel },
    buildMaxColumn("Top hour before", (row) => row.before, formatHourlyCount),
    buildMaxColumn("After", (row) => row.after, formatHourlyCount),
    buildMaxColumn("Change", (row) => row.after, renderChange),
    buildMaxColumn("Top load before", (row) => row.sectorBefore?.load, createLoadValue),
    buildMaxColumn("After", (row) => row.sectorAfter?.load, createLoadValue),
    buildMaxColumn("Overload chance before", (row) => row.sectorBefore?.overloadProbability, createProbabilityValue),
    buildMaxColumn("After", (row) => row.sectorAfter?.overloadProbability, createProbabilityValue),
  ];
}

function createFooter({ regulation, flow }) {
  const { caught_flights = 0 } = flow.queue?.regulations.find(({ id }) => id === regulation.id) ?? {};
  const warnings = flow.warnings.filter((warning) => warning.includes(regulation.id));
  return createElement(
    "footer",
    `It catches ${formatCount(caught_flights, "flight")}. Those in the air take a slot but cannot be delayed. `,
    warnings.map((warning) => `${capitalizeText(warning)}. `),
  );
}

/** `trial` is the result of `runTrial`. */
export function createComparison(trial) {
  const { snapshot, regulation, rows } = trial;
  const [{ start, end, rate_per_hour }] = regulation.periods;
  const startBin = Math.min(Math.max(snapshot.findBin(start), CURRENT_BIN), BIN_COUNT - 1);
  const chart = createChart();
  const chartTitle = createElement("span");
  let selectedRow = null;
  const table = createTable(buildColumns(startBin), { onSelect: selectRow, isSelected: (row) => row === selectedRow });

  function selectRow(row) {
    selectedRow = row;
    setChildren(chartTitle, `${row.name}: ${row.quantity} per hour`);
    chart.showData(buildComparisonChartData(snapshot, row));
    table.showRows(rows);
  }

  selectRow(rows[0]);
  const rateText = `${rate_per_hour} an hour on ${formatLocation(regulation.location)}`;
  const chartNote = createElement(
    "span.note",
    `${rateText}, ${formatPeriod(start, end)}, tried at ${formatTime(snapshot.asOfMs)}`,
  );
  const tableTitle = `Load here and next door, from ${formatTime(snapshot.getBinStartMs(startBin))} on`;
  return [
    createTotals(trial),
    createElement("div.column.flex-grow", createPanel(chartTitle, chartNote, chart.element)),
    createElement("div.column.flex-grow", createPanel(tableTitle, null, table.element, createFooter(trial))),
  ];
}
