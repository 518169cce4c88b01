// The table of an airspace's regulations, with their periods and the delay that each causes.

import { isLocalRegulation } from "../measures.js";
import { createElement, setChildren } from "../ui/dom.js";
import { formatCount, formatDatedPeriod, formatInteger, formatNumber } from "../ui/format.js";
import { createEmptyState } from "../ui/states.js";
import { createTable } from "../ui/table.js";

const MAX_LISTED_PERIODS = 4;
const STATUS_ORDER = ["In force", "Planned", "Ended"];
const DELAY_COLUMN = {
  label: "Delay, min",
  className: "number",
  getValue: (row) => row.delayMin,
  renderValue: formatInteger,
};

export const formatLocation = ({ sector, arrivals, departures, fix }) =>
  sector ?? fix ?? (arrivals ? `${arrivals} arr.` : `${departures} dep.`);

function formatRate({ rate_per_hour, minutes_in_trail, miles_in_trail }) {
  if (rate_per_hour === 0) return "stop";
  if (rate_per_hour) return `${formatNumber(rate_per_hour, Number.isInteger(rate_per_hour) ? 0 : 1)}/h`;
  if (minutes_in_trail) return `${formatNumber(minutes_in_trail)} min apart`;
  return miles_in_trail ? `${formatNumber(miles_in_trail)} NM apart` : "no rate";
}

/** Return {start, end, rateText} per period in time order. Consecutive periods with the same rate are merged. */
function mergePeriods(periods) {
  const merged = [];
  for (const period of periods.toSorted((a, b) => Date.parse(a.start) - Date.parse(b.start))) {
    const previous = merged.at(-1);
    const rateText = formatRate(period);
    if (previous?.end === period.start && previous.rateText === rateText) previous.end = period.end;
    else merged.push({ start: period.start, end: period.end, rateText });
  }
  return merged;
}

const formatRatePeriod = ({ start, end, rateText }, asOfMs) => `${formatDatedPeriod(start, end, asOfMs)}: ${rateText}`;

/** Return one text per period, with its rate. */
export const describePeriods = ({ periods }, asOfMs) =>
  mergePeriods(periods).map((period) => formatRatePeriod(period, asOfMs));

function buildRow(regulation, asOfMs, delayMin) {
  const periods = mergePeriods(regulation.periods);
  const remaining = periods.filter(({ end }) => Date.parse(end) > asOfMs);
  let status = "Ended";
  if (remaining.length) status = Date.parse(remaining[0].start) <= asOfMs ? "In force" : "Planned";
  const periodTexts = (remaining.length ? remaining : periods.slice(-1)).map((item) => formatRatePeriod(item, asOfMs));
  return { regulation, status, periodTexts, delayMin };
}

/** Return the rows of those that have not ended or still delay a flight, by status and then by descending delay. */
function buildRows({ inputs, flow, asOfMs }) {
  const delayMinById = new Map(flow.queue?.regulations.map(({ id, total_delay_min }) => [id, total_delay_min]));
  return inputs.regulations
    .map((regulation) => buildRow(regulation, asOfMs, delayMinById.get(regulation.id) ?? 0))
    .filter((row) => row.status !== "Ended" || row.delayMin > 0)
    .sort((a, b) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status) || b.delayMin - a.delayMin);
}

function createLocationCell({ regulation, status }) {
  const title = [regulation.id, regulation.reason].filter(Boolean).join(": ");
  return [
    createElement("span", { title }, formatLocation(regulation.location)),
    createElement("div.note", status),
    isLocalRegulation(regulation) && createElement("span.tag.warning", "This tab"),
  ];
}

function createPeriodsCell(periodTexts) {
  const hiddenTexts = periodTexts.slice(MAX_LISTED_PERIODS);
  return [
    periodTexts.slice(0, MAX_LISTED_PERIODS).map((text) => createElement("div", text)),
    hiddenTexts.length > 0 &&
      createElement("div.note", { title: hiddenTexts.join("\n") }, formatCount(hiddenTexts.length, "more period")),
  ];
}

export function createRegulationList(lastColumn = DELAY_COLUMN) {
  const columns = [
    { label: "Location", className: "name", getValue: createLocationCell },
    { label: "Period and rate", className: "wrap", getValue: (row) => createPeriodsCell(row.periodTexts) },
    lastColumn,
  ];
  const table = createTable(columns, { renderEmpty: () => createEmptyState("No regulation in force or planned") });
  const footer = createElement("footer");

  function showSnapshot(snapshot) {
    const { airspace } = snapshot.request;
    const rows = buildRows(snapshot);
    const ownRows = rows.filter((row) => (row.regulation.location.airspace ?? airspace) === airspace);
    table.showRows(ownRows);
    footer.hidden = ownRows.length === rows.length;
    setChildren(footer, `Not listed: ${formatCount(rows.length - ownRows.length, "regulation")} in other airspaces.`);
  }

  return { elements: [table.element, footer], showSnapshot };
}
