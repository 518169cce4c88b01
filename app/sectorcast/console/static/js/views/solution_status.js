// Whether an applied proposal is working: its hotspot's probability of overload in the latest forecast.

import { getLocationId, isHotspotActive } from "../hotspots.js";
import { settings } from "../settings.js";
import { createElement } from "../ui/dom.js";
import { formatPercent, formatPeriod, formatTime } from "../ui/format.js";
import { formatLocation } from "./regulation_list.js";

// A smaller fall in probability does not count as an effect.
const MIN_IMPROVEMENT = 0.05;

/** Return a map from each forecast bin's start to the probability of overload at the hotspot's location. */
function getProbabilityByTime({ flow, airportById }, hotspot) {
  const id = getLocationId(hotspot);
  const location = hotspot.sector ? flow.sectors.find((sector) => sector.id === id) : airportById.get(id);
  return new Map(flow.times.map((time, index) => [time, location?.p_overload?.[index] ?? 0]));
}

/** Record what `createSolutionStatus` compares with. `effect` is the hotspot's item in the evaluation, if it has one. */
export function buildSolution(snapshot, hotspot, label, effect) {
  const threshold = Math.min(+settings.alert, hotspot.probability);
  const overloadedTimes = [...getProbabilityByTime(snapshot, hotspot)]
    .filter(([time, probability]) => isHotspotActive(hotspot, Date.parse(time)) && probability >= threshold)
    .map(([time]) => time);
  const expectedProbability = effect?.probability_after;
  return { hotspot, label, overloadedTimes, expectedProbability, appliedAtMs: snapshot.asOfMs };
}

function createVerdict(probability, previousProbability) {
  if (probability === null) return createElement("span.tag", "Over");
  if (probability < settings.alert) return createElement("span.tag.success", "Working");
  if (probability <= previousProbability - MIN_IMPROVEMENT) return createElement("span.tag.warning", "Partly working");
  return createElement("span.tag.error", "Not working");
}

export function createSolutionStatus(snapshot, { hotspot, label, overloadedTimes, expectedProbability, appliedAtMs }) {
  const probabilityByTime = getProbabilityByTime(snapshot, hotspot);
  const remaining = overloadedTimes.filter((time) => probabilityByTime.has(time));
  const probability = remaining.length ? Math.max(...remaining.map((time) => probabilityByTime.get(time))) : null;
  const otherPeriods = snapshot.hotspots
    .filter((other) => getLocationId(other) === getLocationId(hotspot))
    .map(({ start, end }) => formatPeriod(start, end));
  const title = `${formatLocation(hotspot.location)}, ${formatPeriod(hotspot.start, hotspot.end)}`;
  const probabilities = [
    `${formatPercent(hotspot.probability)} before`,
    `${formatPercent(expectedProbability)} expected`,
    probability !== null && `${formatPercent(probability)} now`,
  ];
  return createElement(
    "div.solution",
    createElement("div.row", createElement("b", title), createVerdict(probability, hotspot.probability)),
    createElement("p", `Chance: ${probabilities.filter(Boolean).join(", ")}.`),
    createElement("p.note", `${label}, applied at ${formatTime(appliedAtMs)}.`),
    otherPeriods.length > 0 && createElement("p.note", `Hotspots here now: ${otherPeriods.join(", ")}.`),
  );
}
