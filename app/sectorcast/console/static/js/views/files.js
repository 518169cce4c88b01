// The Files view: reads the user's sector files and flight files, and forecasts from them or stores them.

import { postFiles } from "../api.js";
import { discardMeasuresOfSource } from "../measures.js";
import { NO_SELECTION, settings, updateSettings } from "../settings.js";
import { userFiles } from "../sources.js";
import { refreshSnapshot } from "../store.js";
import { createElement, createPanel } from "../ui/dom.js";
import { capitalizeText, formatCount, formatDateTime, formatNumber } from "../ui/format.js";
import { createFileGroup } from "./file_group.js";
import { createFlightOptions, createSectorOptions } from "./file_options.js";
import { createStorageForm } from "./file_storage.js";

const SECTOR_HINT =
  "GeoJSON, a shapefile with its .dbf and .prj, KML, GeoPackage, or NEST's .are and .sls or .gar and .gsl. " +
  "Properties: an id, and optionally floor_fl, ceiling_fl, capacity_per_hour and peak_occupancy.";
const FLIGHT_HINT =
  "A workbook, CSV or Parquet with airports and a departure time; or BTS, so6, ALL_FT+, R&D archive or ADS-B " +
  "records. Files may be compressed.";
const SECTOR_EXTENSION = /\.(geojson|json|shp|shx|dbf|prj|cpg|kml|kmz|gpkg|are|sls|gar|gsl|spc|ntfv)\b/i;
// A zip archive lists its members' names at its end.
const ZIP_DIRECTORY_BYTES = 1024;
// The readers' messages name command-line options. These [pattern, replacement] pairs name this view's fields instead.
const OPTION_REPLACEMENTS = [
  [/name the file's zone, as in --zone.*/, "choose the file's time zone above"],
  [/give --day-first( or --month-first)?/, "choose the order of dates above"],
  [/as in --column \S+/, "under Columns above"],
  [/, or pass --format.*/, ""],
  [/--(sheet|layer|id-property)/, (_, option) => `the ${option.replace("-", " ")} field above`],
];
const NO_CHOICES = { column: [], sheet: [], id_property: [], layer: [] };

const replaceOptionNames = (message) =>
  OPTION_REPLACEMENTS.reduce((text, [pattern, replacement]) => text.replace(pattern, replacement), message);

function rethrowWithFieldNames(error) {
  error.message = replaceOptionNames(error.message);
  throw error;
}

async function isSectorFile(file) {
  const isZip = /\.zip$/i.test(file.name);
  return SECTOR_EXTENSION.test(isZip ? await file.slice(-ZIP_DIRECTORY_BYTES).text() : file.name);
}

const createSummary = (description, notes) =>
  createElement(
    "div.padded",
    createElement("p", createElement("b", `${description}.`)),
    notes.map((note) => createElement("p.note", note)),
  );

const formatNotes = (notes) => notes.map((note) => `${capitalizeText(replaceOptionNames(note))}.`);

function createSectorSummary({ outlines: { sectors, ignored_properties, notes } }) {
  const limitedSectors = sectors.filter((sector) => (sector.capacity_per_hour ?? sector.peak_occupancy) !== null);
  const description = `${formatCount(sectors.length, "sector")}, ${formatNumber(limitedSectors.length)} with a limit`;
  const exampleIds = sectors.slice(0, 3).map(({ id }) => id);
  const ignoredNotes = ignored_properties.length ? [`properties not used: ${ignored_properties.join(", ")}`] : [];
  return createSummary(description, formatNotes([`ids such as ${exampleIds.join(", ")}`, ...ignoredNotes, ...notes]));
}

function createFlightSummary({ parsedFlights }) {
  const { flights_read, rows_read, format, first_due, last_due, as_of, dropped, notes } = parsedFlights;
  const periodText = `Due from ${formatDateTime(first_due)} to ${formatDateTime(last_due)} UTC.`;
  return createSummary(`${formatCount(flights_read, "flight")} from ${formatCount(rows_read, `${format} row`)}`, [
    `${periodText} The forecast is issued at ${formatDateTime(as_of)}.`,
    ...dropped.map(({ count, reason, first_rows }) =>
      createElement("span.negative", `${formatCount(count, "row")} dropped: ${reason} (row ${first_rows.join(", ")}).`),
    ),
    ...formatNotes(notes),
  ]);
}

function createGroupPanel(title, hint, group, options) {
  const body = createElement("div.padded", createElement("p.note", hint), group.fileList, options.element);
  return createPanel(title, group.controls, body, group.summary);
}

export function createFilesView() {
  // The two parts of `userFiles.current`. Each is null until its files have been read without error.
  const results = { sectors: null, flights: null };
  const sectorOptions = createSectorOptions(() => sectorGroup.rereadFiles());
  const flightOptions = createFlightOptions(() => flightGroup.rereadFiles());
  const sectorGroup = createFileGroup("Sector", readSectorFiles, createSectorSummary, ({ result, error }) => {
    sectorOptions.showChoices(listChoices(sectorGroup, { id_property: result?.outlines.properties }, error));
    updateResults({ sectors: result });
  });
  const flightGroup = createFileGroup("Flight", readFlightFiles, createFlightSummary, ({ result, error }) => {
    flightOptions.showChoices(
      listChoices(flightGroup, { column: result?.parsedFlights.columns }, error),
      Boolean(error),
    );
    updateResults({ flights: result });
  });
  const forecastButton = createElement(
    "button.primary",
    { disabled: true, onclick: showForecast },
    "Show the forecast",
  );
  const storageForm = createStorageForm(() => results);

  /** A refusal names the option that would resolve it, and that option's choices. */
  function listChoices(group, resultChoices, error) {
    if (group.isEmpty()) return NO_CHOICES;
    return error?.problem?.choices ? { [error.problem.field]: error.problem.choices } : resultChoices;
  }

  function updateResults(values) {
    Object.assign(results, values);
    forecastButton.disabled = !results.sectors || !results.flights;
    storageForm.updateForm();
  }

  async function readSectorFiles(files) {
    const { geojson, ...outlines } = await postFiles("read/sectors", files, sectorOptions.getQuery()).catch(
      rethrowWithFieldNames,
    );
    return { geojson, outlines };
  }

  async function readFlightFiles(flightFiles) {
    const readOptions = flightOptions.getQuery();
    const parsedFlights = await postFiles("read/flights", flightFiles, readOptions).catch(rethrowWithFieldNames);
    return { flightFiles, readOptions, parsedFlights, parsedAsOf: "" };
  }

  function showForecast() {
    userFiles.current = { ...results.sectors, ...results.flights };
    discardMeasuresOfSource("files");
    // If neither `source` nor `at` changes, the settings listener does not reload the snapshot.
    const needsRefresh = settings.source === "files" && !settings.at;
    if (needsRefresh) refreshSnapshot({ discardCurrent: true });
    updateSettings({ view: "network", source: "files", at: "", sector: "", ...NO_SELECTION });
  }

  async function readDroppedFiles(files) {
    updateSettings({ view: "files" });
    const isSector = await Promise.all(files.map(isSectorFile));
    sectorGroup.addFiles(files.filter((_, index) => isSector[index]));
    flightGroup.addFiles(files.filter((_, index) => !isSector[index]));
  }

  const dropZone = createElement(
    "div.drop-zone",
    createElement("strong", "Drop sector files and flight files here"),
    createElement("span.muted", "The service reads them, and stores nothing unless you ask."),
  );
  const column = createElement(
    "div.column.scrollable",
    dropZone,
    createGroupPanel("Sectors", SECTOR_HINT, sectorGroup, sectorOptions),
    createGroupPanel("Flights", FLIGHT_HINT, flightGroup, flightOptions),
    createElement("div.row", forecastButton),
    createPanel("Store on the service", null, storageForm.element),
  );
  return { element: createElement("div.view.files", column), readDroppedFiles };
}
