// Time series per sector on one axis of 10-minute bins: counts before CURRENT_BIN, and forecasts from it onwards.

export const BIN_DURATION_MIN = 10;
export const BINS_PER_HOUR = 6;
// The index of the bin that contains the issue time.
export const CURRENT_BIN = 12;
export const FORECAST_BIN_COUNT = 24;
export const BIN_COUNT = CURRENT_BIN + FORECAST_BIN_COUNT;
// The hourly sum that starts at the last bin needs five more bins.
export const HORIZON_MIN = BIN_DURATION_MIN * (FORECAST_BIN_COUNT + BINS_PER_HOUR - 1);

/** Return BIN_COUNT elements: null for the past bins, then `values`. All are null if `values` is missing. */
const padForecast = (values) =>
  values ? [...Array(CURRENT_BIN).fill(null), ...values.slice(0, FORECAST_BIN_COUNT)] : Array(BIN_COUNT).fill(null);

const sumValues = (values) => values.reduce((total, value) => total + value, 0);

/** Return the sum over the hour that starts at each of the first `binCount` bins. */
const computeHourlySums = (values, binCount) =>
  values.slice(0, binCount).map((_, bin) => sumValues(values.slice(bin, bin + BINS_PER_HOUR)));

/** `limits` has one element per bin, null where there is no limit or the sector is closed. */
const buildSeries = (pastCounts, forecast, planned, limits = Array(BIN_COUNT).fill(null)) => ({
  values: [...pastCounts, ...forecast.mean.slice(0, FORECAST_BIN_COUNT)],
  p10: padForecast(forecast.p10),
  p90: padForecast(forecast.p90),
  planned: padForecast(planned),
  limits,
});

/** Return count / limit, or null without a limit. With a limit of 0 it is 0 without traffic, and 1 + count with any. */
export function computeLoad({ values, limits }, bin) {
  if (limits[bin] === null) return null;
  if (limits[bin]) return values[bin] / limits[bin];
  return values[bin] ? 1 + values[bin] : 0;
}

/** Return the first bin in [startBin, endBin) that has the maximum, or -1 if all of them are null. */
export function findMaxBin(values, startBin = CURRENT_BIN, endBin = BIN_COUNT) {
  const candidates = values.slice(startBin, Math.max(endBin, 0)).filter((value) => value !== null);
  return values.indexOf(Math.max(...candidates), startBin);
}

/** Return the maximum from `startBin` onwards, or null if there is no value. */
export const findForecastMax = (values, startBin = CURRENT_BIN) => values[findMaxBin(values, startBin)] ?? null;

function buildSector(outline, counts, flow, { isOpen, capacities, peakLimits }) {
  const keepWhileOpen = (values) => values.map((value, bin) => (isOpen[bin] ? value : null));
  // The forecast's capacity also allows for storms.
  const hourlyLimits = padForecast(flow.capacity_per_hour).map((capacity, bin) => capacity ?? capacities[bin]);
  const pastHourly = computeHourlySums([...counts.entries, ...flow.entries.mean], CURRENT_BIN);
  const plannedHourly = computeHourlySums(flow.entries.planned, FORECAST_BIN_COUNT);
  const hourlyEntries = buildSeries(pastHourly, flow.hour_entries, plannedHourly, keepWhileOpen(hourlyLimits));
  const peak = buildSeries(counts.peak, flow.peak, flow.peak.planned, keepWhileOpen(peakLimits));
  const load = isOpen.map((_, bin) => findForecastMax([computeLoad(hourlyEntries, bin), computeLoad(peak, bin)], 0));
  const hasLimit = load.some((value) => value !== null);
  // In past bins the outcome is known, so the probability is 0 or 1.
  const overloadProbability = keepWhileOpen(padForecast(flow.p_overload)).map((probability, bin) =>
    bin < CURRENT_BIN && load[bin] !== null ? Number(load[bin] > 1) : probability,
  );
  const entries = buildSeries(counts.entries, flow.entries, flow.entries.planned);
  const occupancy = buildSeries(counts.occupancy, flow.occupancy, flow.occupancy.planned);
  return { ...outline, isOpen, hasLimit, hourlyEntries, peak, entries, occupancy, load, overloadProbability };
}

/** Combine the three responses by index: each lists the sectors in the airspace's order. */
export const buildSectorSeries = ({ outlines, counts, lookUpPlan }, flow) =>
  outlines.sectors.map((outline, index) =>
    buildSector(outline, counts.sectors[index], flow.sectors[index], lookUpPlan(outline)),
  );
