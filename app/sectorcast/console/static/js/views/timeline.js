// The time slider, on top of a histogram of airborne flights, and the opening schedule under it.

import { BIN_COUNT, BIN_DURATION_MIN, CURRENT_BIN } from "../series.js";
import { createElement, setChildren } from "../ui/dom.js";
import { HOUR_MS, formatDuration, formatTime } from "../ui/format.js";
import { createScheduleLanes } from "./schedule.js";

const PLAYBACK_INTERVAL_MS = 450;

/** Return one element per bin: its start time if that is a full hour, else null. */
export const buildHourLabels = (getBinStartMs) =>
  Array.from({ length: BIN_COUNT }, (_, bin) => (getBinStartMs(bin) % HOUR_MS ? null : formatTime(getBinStartMs(bin))));

function formatOffset(bin) {
  if (bin === CURRENT_BIN) return "now";
  return `${bin < CURRENT_BIN ? "−" : "+"}${formatDuration(BIN_DURATION_MIN * Math.abs(bin - CURRENT_BIN))}`;
}

export function createTimeline(onChange) {
  const slider = createElement("input", {
    type: "range",
    min: 0,
    max: BIN_COUNT - 1,
    value: CURRENT_BIN,
    "aria-label": "Time",
    oninput: () => selectBin(getBin()),
  });
  const playButton = createElement("button", { onclick: () => setPlaying(!playbackTimer) }, "Play");
  const nowButton = createElement("button", { onclick: () => selectBin(CURRENT_BIN) }, "Now");
  const output = createElement("output");
  const histogram = createElement("div.histogram", { "aria-hidden": "true" });
  const hourAxis = createElement("div.hours");
  const scheduleLabel = createElement("span.note.schedule-label", "Opening schedule");
  const schedule = createElement("div.schedule", { role: "group", "aria-label": "Opening schedule" });
  let snapshot = null;
  let playbackTimer = null;

  const getBin = () => +slider.value;

  function updateOutput() {
    const bin = getBin();
    const time = formatTime(snapshot.getBinStartMs(bin));
    setChildren(
      output,
      createElement("b", time),
      `${bin < CURRENT_BIN ? "Counted" : "Forecast"}, ${formatOffset(bin)}`,
    );
    slider.ariaValueText = `${time} UTC, ${formatOffset(bin)}`;
  }

  function selectBin(bin) {
    slider.value = bin;
    updateOutput();
    onChange();
  }

  function advancePlayback() {
    if (slider.isConnected) selectBin((getBin() + 1) % BIN_COUNT);
    else setPlaying(false);
  }

  function setPlaying(isPlaying) {
    clearInterval(playbackTimer);
    playbackTimer = isPlaying ? setInterval(advancePlayback, PLAYBACK_INTERVAL_MS) : null;
    playButton.textContent = isPlaying ? "Pause" : "Play";
  }

  function showSnapshot(newSnapshot) {
    // Unless the slider is at the current bin, it keeps its absolute time when the issue time advances.
    const keepsTime = snapshot?.scope === newSnapshot.scope && getBin() !== CURRENT_BIN;
    slider.value = keepsTime ? newSnapshot.findBin(snapshot.getBinStartMs(getBin())) : CURRENT_BIN;
    snapshot = newSnapshot;
    const labels = buildHourLabels(snapshot.getBinStartMs).map((label) => createElement("span", label));
    setChildren(hourAxis, labels);
    setChildren(schedule, createScheduleLanes(snapshot, snapshot.plan));
    scheduleLabel.hidden = !schedule.firstChild;
    updateOutput();
  }

  function showAirborneCounts(positions) {
    const counts = positions?.frames.map((frame) => frame.flight.length) ?? [];
    const maxCount = Math.max(...counts, 1);
    const createBar = (count, bin) =>
      createElement(bin < CURRENT_BIN ? "span.past" : "span", { style: { height: `${(100 * count) / maxCount}%` } });
    setChildren(histogram, counts.map(createBar));
  }

  const trackAttributes = { style: { "--half-bin-width": `${50 / BIN_COUNT}%` }, title: "Bars: flights in the air" };
  const element = createElement(
    "div.timeline",
    createElement("div.row", playButton, nowButton),
    output,
    createElement("div.track", trackAttributes, histogram, hourAxis, slider),
    scheduleLabel,
    schedule,
  );
  return { element, showSnapshot, showAirborneCounts, getBin };
}
