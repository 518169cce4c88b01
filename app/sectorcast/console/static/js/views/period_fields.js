// The start and end fields of a regulation's period.

import { BINS_PER_HOUR, CURRENT_BIN } from "../series.js";
import { createField, setOptions } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { formatDatedTime, formatIso } from "../ui/format.js";

// Long enough to reach the end of the latest hotspot and its rebound.
const SELECTABLE_BIN_COUNT = 8 * BINS_PER_HOUR;

export function createPeriodFields() {
  const startSelect = createElement("select");
  const endSelect = createElement("select");
  const getPeriod = () => ({ start: startSelect.value, end: endSelect.value });

  /** List the snapshot's bin edges, and select `period`. Its times stay listed even after they have passed. */
  function showPeriod({ getBinStartMs, asOfMs }, period = getPeriod()) {
    const showTime = (select, selectedTime, firstBin) => {
      const edges = Array.from({ length: SELECTABLE_BIN_COUNT }, (_, index) => getBinStartMs(firstBin + index));
      const times = [...new Set([selectedTime, ...edges].map(formatIso))].sort();
      const options = times.map((time) => [time, formatDatedTime(time, asOfMs)]);
      setOptions(select, options, formatIso(selectedTime));
    };
    showTime(startSelect, period.start, CURRENT_BIN);
    showTime(endSelect, period.end, CURRENT_BIN + 1);
  }

  const element = createElement(
    "div.field-pair",
    createField("From, UTC", startSelect),
    createField("Until, UTC", endSelect),
  );
  return { element, getPeriod, showPeriod };
}
