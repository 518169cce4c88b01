// Loads a snapshot: the data that the views show for one source at one issue time.

import { postJson } from "./api.js";
import { indexAirports, rankHotspots } from "./hotspots.js";
import { getAppliedMeasures, getScope } from "./measures.js";
import { createPlanLookup } from "./plan.js";
import { BIN_COUNT, CURRENT_BIN, HORIZON_MIN, buildSectorSeries } from "./series.js";
import { settings } from "./settings.js";
import { openSource } from "./sources.js";
import { BIN_DURATION_MS, formatIso } from "./ui/format.js";

/** Return a function that calls `loadValue` on first use and caches the promise, unless it rejects. */
function memoizeAsync(loadValue) {
  let promise = null;
  const clearAndRethrow = (error) => {
    promise = null;
    throw error;
  };
  return () => (promise ??= loadValue().catch(clearAndRethrow));
}

export async function loadSnapshot(source, airspaces) {
  const scope = getScope();
  const local = getAppliedMeasures();
  const { request: sourceRequest, loadOutlines, loadPlan } = await openSource(source, settings.at, airspaces);
  const inputsRequest = {
    ...sourceRequest,
    model: settings.model || undefined,
    regulations: local.regulations,
    flights: [...(sourceRequest.flights ?? []), ...local.updates],
  };
  const inputs = await postJson("inputs", inputsRequest);
  // Every request for this snapshot uses the issue time that the service returned.
  const request = { ...inputsRequest, as_of: inputs.as_of };
  const asOfMs = Date.parse(inputs.as_of);
  const getBinStartMs = (bin) => (Math.floor(asOfMs / BIN_DURATION_MS) + bin - CURRENT_BIN) * BIN_DURATION_MS;
  // `endBin` is exclusive.
  const buildPeriodRequest = (startBin, endBin) => ({
    ...request,
    start: formatIso(getBinStartMs(startBin)),
    end: formatIso(getBinStartMs(endBin)),
  });
  const flowRequest = {
    ...request,
    horizon_min: HORIZON_MIN,
    hourly: true,
    alert_probability: +settings.alert,
    plan: local.plan,
  };
  const countsPromise = postJson("counts", buildPeriodRequest(0, CURRENT_BIN));
  const loadPositions = memoizeAsync(() => postJson("positions", buildPeriodRequest(0, BIN_COUNT)));
  // Prefetch the positions while the slower flow forecast runs. The map retries and reports a failure.
  if (settings.view === "network") countsPromise.then(loadPositions).catch(() => {});
  const [flow, counts, outlines, plan] = await Promise.all([
    postJson("forecast/flow", flowRequest),
    countsPromise,
    loadOutlines(),
    local.plan ?? loadPlan(inputs.as_of),
  ]);
  if (flow.sectors.length !== outlines.sectors.length) throw new Error("The airspace has just been replaced.");
  const binStartsMs = Array.from({ length: BIN_COUNT }, (_, bin) => getBinStartMs(bin));
  const lookUpPlan = createPlanLookup(plan, binStartsMs);
  const sectors = buildSectorSeries({ outlines, counts, lookUpPlan }, flow);
  return {
    source,
    scope,
    isSimulated: source === "demo",
    asOfMs,
    getBinStartMs,
    // The result lies outside [0, BIN_COUNT) for a time that is not displayed.
    findBin: (time) => Math.floor((new Date(time) - binStartsMs[0]) / BIN_DURATION_MS),
    buildPeriodRequest,
    request,
    flowRequest,
    inputs,
    outlines,
    counts,
    flow,
    plan,
    lookUpPlan,
    sectors,
    sectorById: new Map(sectors.map((sector) => [sector.id, sector])),
    airportById: indexAirports(flow),
    hotspots: rankHotspots(flow, getBinStartMs(BIN_COUNT)),
    loadPositions,
    loadNowcast: memoizeAsync(() => postJson("nowcast", { ...request, flights: undefined })),
  };
}
