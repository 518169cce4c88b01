// CSV export.

import { createElement } from "./dom.js";

// A spreadsheet evaluates a cell that starts with one of = + - @. In many locales a semicolon also starts a cell.
const FORMULA_START = /(^|[;\t\r\n])(?=[\s"]*[=+\-@])/g;
// Excel needs it to read the file as UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

function escapeCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(FORMULA_START, "$1'").replaceAll('"', '""')}"`;
}

/** `columns` maps each header to a function that returns a row's value. */
export function downloadCsv(fileName, columns, rows) {
  const records = rows.map((row) => Object.values(columns).map((getValue) => escapeCell(getValue(row))));
  const lines = [Object.keys(columns), ...records].map((cells) => `${cells.join(",")}\r\n`);
  const url = URL.createObjectURL(new Blob([BYTE_ORDER_MARK + lines.join("")], { type: "text/csv" }));
  createElement("a", { href: url, download: fileName }).click();
  URL.revokeObjectURL(url);
}
