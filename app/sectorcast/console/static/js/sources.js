// Traffic sources: the demo, the stored traffic, or the user's files.

import { buildAirspacePath, getJson, postFiles, postJson } from "./api.js";
import { SettingError } from "./settings.js";

export const STORED_PREFIX = "stored:";
const FILES_AIRSPACE = "files";
const DEMO_SUMMARY = { version: "demo", has_plan: true };

/** `current` is {geojson, outlines, flightFiles, readOptions, parsedFlights, parsedAsOf} once the files are read. */
export const userFiles = { current: null };
const outlinesByVersion = new Map();

export const fetchStoredAirspaces = async () => (await getJson("airspaces")).airspaces;

/** Return the first stored airspace if any flights are stored for the present, else the demo. */
export async function chooseDefaultSource(airspaces) {
  const hasTraffic = airspaces.length > 0 && (await postJson("inputs", {})).ages.flights.count > 0;
  return hasTraffic ? STORED_PREFIX + airspaces[0].name : "demo";
}

function fetchOutlines(airspace, version, demo) {
  if (!outlinesByVersion.has(version)) {
    const promise = getJson(`${buildAirspacePath(airspace)}/outlines`, { demo });
    outlinesByVersion.set(version, promise);
    promise.catch(() => outlinesByVersion.delete(version));
  }
  return outlinesByVersion.get(version);
}

async function openUserFiles(asOf) {
  const files = userFiles.current;
  if (!files) throw new SettingError("No files are loaded: a reload discards them.", "files");
  if (files.parsedAsOf !== asOf) {
    files.parsedFlights = await postFiles("read/flights", files.flightFiles, { ...files.readOptions, as_of: asOf });
    files.parsedAsOf = asOf;
  }
  const { as_of, flights } = files.parsedFlights;
  const request = { airspace: FILES_AIRSPACE, sectors: files.geojson, flights, as_of, use_stored: false };
  return { request, loadOutlines: () => files.outlines, loadPlan: () => undefined };
}

/** Return {request, loadOutlines, loadPlan}. `request` has the fields common to all requests for `source`. */
export async function openSource(source, asOf, airspaces) {
  if (source === "files") return openUserFiles(asOf);
  const demo = source === "demo";
  const airspace = demo ? "demo" : source.replace(STORED_PREFIX, "");
  const summary = demo ? DEMO_SUMMARY : airspaces.find(({ name }) => STORED_PREFIX + name === source);
  if (!summary) throw new SettingError(`No airspace named “${airspace}” is stored.`, "source");
  return {
    request: { airspace, demo, as_of: asOf || undefined },
    loadOutlines: () => fetchOutlines(airspace, summary.version, demo),
    loadPlan: (as_of) =>
      summary.has_plan ? getJson(`${buildAirspacePath(airspace)}/plan`, { demo, as_of }) : undefined,
  };
}
