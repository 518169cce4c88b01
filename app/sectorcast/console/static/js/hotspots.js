// The hotspots of sectors and airports, in one list.

import { CURRENT_BIN, findMaxBin } from "./series.js";
import { HOUR_MS } from "./ui/format.js";

/**
 * Return the hotspots that start before `endMs`, by descending urgency: probability / (1 + hours until the start).
 * Each gets a `location` in the form of a regulation's.
 */
export function rankHotspots(flow, endMs) {
  const computeUrgency = ({ probability, start }) =>
    probability / (1 + Math.max(Date.parse(start) - Date.parse(flow.as_of), 0) / HOUR_MS);
  const addLocation = (hotspot) => ({
    ...hotspot,
    location: hotspot.sector ? { sector: hotspot.sector } : { [hotspot.movement]: hotspot.airport },
  });
  return [...flow.hotspots, ...(flow.airport_hotspots ?? [])]
    .filter(({ start }) => Date.parse(start) < endMs)
    .map(addLocation)
    .sort((a, b) => computeUrgency(b) - computeUrgency(a));
}

/** Return the id by which `/measures` responses name the hotspot's sector or airport. */
export const getLocationId = ({ sector, airport, movement }) => sector ?? `${airport}-${movement}`;

/** Return a map from location id to the forecast of an airport's arrivals or departures. */
export function indexAirports({ airports = [] }) {
  const listEntries = ({ airport, ...seriesByMovement }) =>
    Object.entries(seriesByMovement).map(([movement, series]) => [getLocationId({ airport, movement }), series]);
  return new Map(airports.flatMap(listEntries));
}

export const isHotspotActive = ({ start, end }, timeMs) => Date.parse(start) <= timeMs && timeMs < Date.parse(end);

/** Return the forecast bin of the sector hotspot's period that has the highest probability of overload, or -1. */
export function findWorstBin({ sectorById, findBin }, { sector, start, end }) {
  return findMaxBin(sectorById.get(sector).overloadProbability, Math.max(findBin(start), CURRENT_BIN), findBin(end));
}
