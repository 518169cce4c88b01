// A dialog that explains one flight's delay.

import { createElement, showDialog } from "../ui/dom.js";
import { capitalizeText, formatCityPair, formatDatedTime, formatNumber, formatPercent } from "../ui/format.js";
import { describePeriods, formatLocation } from "./regulation_list.js";

// By the `name` of a driver in the delay response.
const DRIVER_DESCRIPTIONS = {
  regulation: "The queue of its regulations",
  "slot issued": "The slot that it was issued",
  "sector demand": "The load of the sectors that it crosses",
  "airport demand": "The traffic at its airports",
  "waypoint demand": "The traffic along its route",
  "airport weather": "The weather at its airports",
  storms: "Storms on its route or near its airports",
  "usual delay": "The usual delay of such flights",
  "recent delays": "The recent delay of flights at its airports",
  "departure operations": "The flow of departures at its origin",
  "arrival operations": "The flow of arrivals at its destination",
  schedule: "Its schedule and its aircraft's previous leg",
};

const formatMinutes = (minutes) => `${formatNumber(minutes)} min`;

const formatRange = ({ mean_min, p10_min, p90_min }) =>
  `${formatMinutes(mean_min)} expected; 8 times in 10 from ${formatNumber(p10_min)} to ${formatMinutes(p90_min)}.`;

function describeDriver({ name, effect_min }) {
  const subject = DRIVER_DESCRIPTIONS[name] ?? capitalizeText(name);
  return `${subject}: ${formatNumber(Math.abs(effect_min), 1)} min ${effect_min > 0 ? "more" : "less"}.`;
}

function describeRegulation({ inputs, asOfMs }, flight) {
  const regulation = inputs.regulations.find(({ id }) => id === flight.regulation);
  if (!regulation) return [flight.regulation ?? "None delays it."];
  return [
    `${regulation.id}, on ${formatLocation(regulation.location)}`,
    `Reason: ${regulation.reason ?? "not stated"}`,
    ...describePeriods(regulation, asOfMs),
    `The slot queue alone gives ${formatMinutes(flight.queue_min)}.`,
  ];
}

function describeSlot({ ctot, issued_min, p_improves }, asOfMs) {
  if (issued_min === undefined) return ["None issued."];
  return [
    `${ctot ? `CTOT ${formatDatedTime(ctot, asOfMs)}, a` : "A"} delay of ${formatMinutes(issued_min)}.`,
    issued_min >= 1 && `Chance that it improves: ${formatPercent(p_improves)}.`,
  ];
}

export function showDelayDetails(snapshot, flight) {
  const formatTime = (time) => formatDatedTime(time, snapshot.asOfMs);
  const formatTimeRange = ({ p10, p50, p90 }) => `${formatTime(p50)} (${formatTime(p10)} to ${formatTime(p90)})`;
  const linesByTerm = {
    "ATFM delay": [formatRange(flight), `Chance of 15 min or more: ${formatPercent(flight.p_over_15)}.`],
    Regulation: describeRegulation(snapshot, flight),
    Slot: describeSlot(flight, snapshot.asOfMs),
    Drivers: flight.drivers.length ? flight.drivers.map(describeDriver) : ["No input moves it by half a minute."],
    "Take-off delay, all causes": [
      formatRange(flight.takeoff_delay),
      `From the aircraft's previous leg: ${formatMinutes(flight.reactionary_min)}.`,
    ],
    "Take-off": [formatTimeRange(flight.takeoff)],
    Landing: [formatTimeRange(flight.landing)],
  };
  const items = Object.entries(linesByTerm).map(([term, lines]) => [
    createElement("dt", term),
    createElement(
      "dd",
      lines.map((line) => line && createElement("div", line)),
    ),
  ]);
  const title = `${flight.callsign ?? flight.id}, ${formatCityPair(flight)}, EOBT ${formatTime(flight.eobt)}`;
  const closeButton = createElement("button", { onclick: () => dialog.close() }, "Close");
  const dialog = showDialog(
    title,
    createElement(
      "div.padded",
      createElement("strong", title),
      createElement("dl.details", items),
      createElement("div.row", closeButton),
    ),
  );
}
