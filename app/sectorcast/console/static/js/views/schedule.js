// The opening schedule: one bar per scheduled configuration, on the time slider's axis.

import { BIN_COUNT } from "../series.js";
import { createElement } from "../ui/dom.js";
import { formatCount, formatDatedPeriod } from "../ui/format.js";

/** Put each row in the first lane in which it overlaps no other. Rows overlap when they belong to different centres. */
function assignLanes(rows) {
  const lanes = [];
  for (const row of rows) {
    const lane = lanes.find((others) =>
      others.every((other) => other.endMs <= row.startMs || other.startMs >= row.endMs),
    );
    if (lane) lane.push(row);
    else lanes.push([row]);
  }
  return lanes;
}

/** Return one element per lane, or none if `plan` schedules nothing in the snapshot's bins. */
export function createScheduleLanes({ getBinStartMs, asOfMs }, plan) {
  const axisStartMs = getBinStartMs(0);
  const axisEndMs = getBinStartMs(BIN_COUNT);
  const toPercent = (durationMs) => `${(100 * durationMs) / (axisEndMs - axisStartMs)}%`;
  const clipRow = (row) => ({
    ...row,
    startMs: Math.max(Date.parse(row.start), axisStartMs),
    endMs: Math.min(Date.parse(row.end), axisEndMs),
  });

  function createBar({ configuration, start, end, startMs, endMs }) {
    const sectorIds = plan.configurations[configuration];
    const style = { left: toPercent(startMs - axisStartMs), width: toPercent(endMs - startMs) };
    const title = `${configuration}, ${formatDatedPeriod(start, end, asOfMs)}: ${sectorIds.join(", ")}`;
    const sectorCount = formatCount(sectorIds.length, "sector");
    return createElement("span", { style, title }, createElement("b", configuration), ` ${sectorCount}`);
  }

  const rows = (plan?.schedule ?? []).map(clipRow).filter(({ startMs, endMs }) => startMs < endMs);
  return assignLanes(rows).map((lane) => createElement("div.lane", lane.map(createBar)));
}
