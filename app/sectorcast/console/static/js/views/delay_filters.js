// The filters of the Delays view. Each matches its own field only, so the airline AS does not match the airport KLAS.

import { createCheckbox, createField, createInlineLabel, setOptions } from "../ui/controls.js";
import { createElement, setChildren } from "../ui/dom.js";
import { formatCityPair } from "../ui/format.js";

const MIN_LIKELY_PROBABILITY = 0.5;
const PAIR_SEPARATOR = /\s*[\p{Dash}/>→]+\s*|\s+/u;

const hasPrefix = (text, prefix) => (text ?? "").toUpperCase().startsWith(prefix);

/** Without an `airline`, use the designator in the callsign: three letters, or two characters, before a digit. */
const getAirline = ({ airline, callsign }) => airline ?? /^([A-Z]{3}|[A-Z\d]{2})\d/.exec(callsign ?? "")?.[1];

function matchesCityPair({ adep, ades }, query) {
  const [adepPrefix, adesPrefix = ""] = query.split(PAIR_SEPARATOR);
  return hasPrefix(adep, adepPrefix) && hasPrefix(ades, adesPrefix);
}

// `matches(flight, query)` gets the query in upper case. `listValues(flight)` supplies the input's suggestions.
const TEXT_FILTERS = {
  flight: {
    label: "Flight",
    listValues: () => [],
    matches: ({ callsign, id }, query) => hasPrefix(callsign, query) || hasPrefix(id, query),
  },
  airline: {
    label: "Airline",
    listValues: getAirline,
    matches: (flight, query) => getAirline(flight)?.toUpperCase() === query,
  },
  airport: {
    label: "Airport, ICAO",
    listValues: ({ adep, ades }) => [adep, ades],
    matches: ({ adep, ades }, query) => hasPrefix(adep, query) || hasPrefix(ades, query),
  },
  cityPair: { label: "City pair", listValues: formatCityPair, matches: matchesCityPair },
};

const listDistinctValues = (flights, listValues) => [...new Set(flights.flatMap(listValues))].filter(Boolean).sort();

export function createDelayFilters(onChange) {
  const textFilters = Object.entries(TEXT_FILTERS).map(([name, filter]) => ({
    ...filter,
    name,
    input: createElement("input", { type: "search", list: `${name}-values`, oninput: onChange }),
    datalist: createElement("datalist", { id: `${name}-values` }),
  }));
  const regulationSelect = createElement("select", { onchange: onChange });
  const likelyOnlyCheckbox = createCheckbox(onChange);

  function showSuggestions(flights) {
    for (const { datalist, listValues } of textFilters) {
      const options = listDistinctValues(flights, listValues).map((value) => createElement("option", { value }));
      setChildren(datalist, options);
    }
    // The selected regulation stays listed after its last flight has left, so that the filter does not reset itself.
    const ids = listDistinctValues([...flights, { regulation: regulationSelect.value }], (flight) => flight.regulation);
    setOptions(regulationSelect, [["", "All flights"], ...ids.map((id) => [id, id])]);
  }

  function filterFlights(flights) {
    const predicates = textFilters.map(({ input, matches }) => {
      const query = input.value.trim().toUpperCase();
      return (flight) => !query || matches(flight, query);
    });
    if (regulationSelect.value) predicates.push((flight) => flight.regulation === regulationSelect.value);
    if (likelyOnlyCheckbox.checked) predicates.push((flight) => flight.p_delayed >= MIN_LIKELY_PROBABILITY);
    return flights.filter((flight) => predicates.every((predicate) => predicate(flight)));
  }

  function toggleCityPair(cityPair) {
    const { input } = textFilters.find(({ name }) => name === "cityPair");
    input.value = input.value === cityPair ? "" : cityPair;
    onChange();
  }

  const element = createElement(
    "search.filters",
    textFilters.map(({ label, input, datalist }) => [createField(label, input), datalist]),
    createField("Regulation", regulationSelect),
    createInlineLabel(likelyOnlyCheckbox, "Likely to be delayed"),
  );
  return { element, showSuggestions, filterFlights, toggleCityPair };
}
