// The options with which sector files and flight files are read. Each factory returns {element, getQuery, showChoices}.
// `showChoices(choicesByField)` lists the files' own names, such as their headings, under the option that selects one.

import { createField, setOptions } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";

const AUTO_DETECT_OPTION = ["", "As the file shows"];
const DATE_ORDER_OPTIONS = [AUTO_DETECT_OPTION, ["true", "Day first"], ["false", "Month first"]];
const MAPPED_FIELD_LABELS = {
  adep: "Departure airport",
  ades: "Arrival airport",
  eobt: "Off-block time",
  date: "Date, if apart from the time",
  sibt: "Scheduled arrival",
  callsign: "Callsign",
  airline: "Airline",
  flight_number: "Flight number",
  id: "Id",
  aircraft_type: "Aircraft type",
  registration: "Registration",
  cruise_fl: "Cruise level",
  eet_min: "Flying time, min",
  route: "Route",
  ctot: "CTOT",
  aobt: "Actual off-block",
  atot: "Actual take-off",
  aldt: "Actual landing",
};

/** Return {element, select, showChoices} for a field that is hidden while it has no choices. */
function createChoiceField(label, onchange) {
  const select = createElement("select", { onchange });
  const element = createField(label, select);
  element.hidden = true;
  function showChoices(choices) {
    if (!choices) return;
    element.hidden = !choices.length;
    setOptions(select, [AUTO_DETECT_OPTION, ...choices.map((name) => [name, name])]);
  }
  return { element, select, showChoices };
}

export function createSectorOptions(onChange) {
  const idProperty = createChoiceField("Id property", onChange);
  const layer = createChoiceField("Layer", onChange);
  return {
    element: createElement("div.two-columns", idProperty.element, layer.element),
    getQuery: () => ({ id_property: idProperty.select.value, layer: layer.select.value }),
    showChoices(choicesByField) {
      idProperty.showChoices(choicesByField.id_property);
      layer.showChoices(choicesByField.layer);
    },
  };
}

export function createFlightOptions(onChange) {
  const timeZones = ["UTC", ...Intl.supportedValuesOf("timeZone").filter((name) => name !== "UTC")];
  const zoneOptions = [
    AUTO_DETECT_OPTION,
    ["local", "Local at each airport"],
    ...timeZones.map((name) => [name, name]),
  ];
  const zoneSelect = setOptions(createElement("select", { onchange: onChange }), zoneOptions);
  const dateOrderSelect = setOptions(createElement("select", { onchange: onChange }), DATE_ORDER_OPTIONS);
  const sheet = createChoiceField("Sheet", onChange);
  const columnFields = Object.entries(MAPPED_FIELD_LABELS).map(([name, label]) => ({
    name,
    ...createChoiceField(label, onChange),
  }));
  const columnMapping = createElement(
    "details",
    { hidden: true },
    createElement("summary", "Columns"),
    createElement(
      "div.column-mapping",
      columnFields.map(({ element }) => element),
    ),
  );
  const generalFields = [
    createField("Time zone", zoneSelect),
    createField("Order of dates", dateOrderSelect),
    sheet.element,
  ];
  return {
    element: [createElement("div.two-columns", generalFields), columnMapping],
    getQuery: () => ({
      zone: zoneSelect.value,
      day_first: dateOrderSelect.value,
      sheet: sheet.select.value,
      column: columnFields.filter(({ select }) => select.value).map(({ name, select }) => `${name}=${select.value}`),
    }),
    showChoices(choicesByField, isRefused) {
      sheet.showChoices(choicesByField.sheet);
      if (!choicesByField.column) return;
      columnFields.forEach((field) => field.showChoices(choicesByField.column));
      columnMapping.hidden = !choicesByField.column.length;
      columnMapping.open ||= isRefused;
    },
  };
}
