// Threshold colour scales, their legends, and axis tick steps.

import { buildColorStyle, createElement } from "./dom.js";
import { formatPercent } from "./format.js";

export const LOAD_THRESHOLDS = [0.5, 0.7, 0.85, 1, 1.15];
export const PROBABILITY_THRESHOLDS = [0.05, 0.15, 0.3, 0.5, 0.75];

/** A value equal to a threshold is in the lower class: a sector exactly at its limit is not overloaded. */
export const getClassIndex = (value, thresholds) => thresholds.filter((threshold) => value > threshold).length;

export const createShadedValue = (value, thresholds, text = formatPercent(value)) =>
  Number.isFinite(value) ? createElement(`span.shade.shade-${getClassIndex(value, thresholds)}`, text) : text;

export const createLoadValue = (load) => createShadedValue(load, LOAD_THRESHOLDS);

export const createProbabilityValue = (probability) => createShadedValue(probability, PROBABILITY_THRESHOLDS);

/** Return the smallest step of 1, 2 or 5 times a power of ten that covers `range` in at most `maxTickCount` steps. */
export function computeTickStep(range, maxTickCount) {
  const power = 10 ** Math.floor(Math.log10(range / maxTickCount));
  return power * [1, 2, 5, 10].find((factor) => factor * power * maxTickCount >= range);
}

/** `labels[i]` is the lower bound of the class whose colour is the CSS variable `--<palette>-<i>`. */
export function createColorScale(title, palette, labels) {
  const classes = labels.map((label, index) =>
    createElement("span", { style: buildColorStyle(`${palette}-${index}`) }, label),
  );
  return createElement("div.color-scale", title, createElement("div", classes));
}
