// Painting one row of the timeline. The work follows the pixels, and not the number of slices.

/** @import {Surface} from "./dom.js" */
/** @import {Profile, Row} from "./profile.js" */
import { hashOf } from "./dom.js";
import { duration, moment } from "./format.js";
import { lowerBound, WAIT_NAMES } from "./lanes.js";
import { threadName } from "./profile.js";

/** @typedef {{from: number, to: number, x: (time: number) => number, time: (x: number) => number}} Scale */
/** @typedef {{surface: Surface, scale: Scale, left: number, top: number, height: number}} Band */

/** @type {Record<string, string>} */
const WAIT_COLOURS = { R: "hsl(48 85% 62%)", D: "hsl(18 85% 66%)", S: "hsl(232 40% 70% / 0.3)", B: "hsl(232 40% 70% / 0.3)" };
/** @type {WeakMap<Row, [number, number]>} */
const counterRanges = new WeakMap();

export function itemName(/** @type {Profile} */ profile, /** @type {Row} */ row, /** @type {number} */ at) {
  const label = row.label[at];
  if (row.kind === "cpu") return threadName(profile.threads[label]);
  if (row.kind === "runs") return `Running on CPU ${label}`;
  if (row.kind === "waits") return WAIT_NAMES[String.fromCharCode(label)];
  if (row.kind === "counter") return `${row.name}: ${label} ${row.unit}`;
  return row.kind === "samples" ? "Sample" : profile.labels[label];
}

export function describeItem(/** @type {Profile} */ profile, /** @type {Row} */ row, /** @type {number} */ at) {
  const length = row.end[at] > row.start[at] ? ` for ${duration(row.end[at] - row.start[at])}` : "";
  const waker = row.waker[at] >= 0 ? `, woken by ${threadName(profile.threads[row.waker[at]])}` : "";
  return `${itemName(profile, row, at)}, at ${moment(row.start[at])}${length}${waker}`;
}

function itemColour(/** @type {Row} */ row, /** @type {number} */ at, /** @type {string} */ name) {
  if (row.kind === "waits") return WAIT_COLOURS[String.fromCharCode(row.label[at])];
  if (row.kind === "runs") return "hsl(135 42% 60%)";
  if (row.kind === "log") return "EF".includes(name[0]) ? "hsl(4 80% 58%)" : name[0] === "W" ? "hsl(40 90% 52%)" : "hsl(210 25% 58%)";
  return `hsl(${hashOf(name) % 360} 52% 73%)`;
}

function paintItems(/** @type {Profile} */ profile, /** @type {Row} */ row, /** @type {Band} */ band) {
  const { surface, scale, left, top, height } = band;
  /** @type {Map<number, [string, string]>} */
  const looks = new Map();
  for (let at = lowerBound(row.end, scale.from); at < row.length && row.start[at] <= scale.to; ) {
    const x = Math.max(left, scale.x(row.start[at]));
    const width = Math.max(row.kind === "log" ? 3 : 1, Math.min(surface.width, scale.x(row.end[at])) - x);
    let look = looks.get(row.label[at]);
    if (!look) {
      const name = itemName(profile, row, at);
      looks.set(row.label[at], (look = [name, itemColour(row, at, name)]));
    }
    surface.pen.fillStyle = look[1];
    surface.pen.fillRect(x, top + 1, width > 3 ? width - 0.5 : width, height - 2);
    if (width > 24) surface.write(look[0], x + 2, top + height / 2, width - 4, row.kind === "waits" && look[1].includes("/") ? surface.colours.soft : "#111");
    at = width > 1 ? at + 1 : lowerBound(row.end, scale.time(x + 1), at + 1);
  }
}

/** Each bar's height is its number of samples, against the tallest in view. */
function paintSamples(/** @type {Row} */ row, /** @type {Band} */ { surface, scale, left, top, height }) {
  const BAR = 3;
  const counts = [];
  for (let x = left, at = lowerBound(row.start, scale.from); x < surface.width; x += BAR) {
    const next = lowerBound(row.start, scale.time(x + BAR) + Number(x + BAR >= surface.width), at);
    counts.push(next - at);
    at = next;
  }
  const step = (height - 2) / Math.max(1, ...counts);
  surface.pen.fillStyle = surface.colours.accent;
  for (const [bar, count] of counts.entries()) {
    if (count > 0) surface.pen.fillRect(left + bar * BAR, top + height - 1, BAR, -Math.max(1, count * step));
  }
}

/** Each pixel shows the highest value that the counter had in it. */
function paintCounter(/** @type {Row} */ row, /** @type {Band} */ { surface, scale, left, top, height }) {
  const [low, high] = counterRanges.get(row) ?? [row.label.reduce((a, b) => Math.min(a, b), 0), row.label.reduce((a, b) => Math.max(a, b), 0)];
  counterRanges.set(row, [low, high]);
  surface.pen.fillStyle = "hsl(200 60% 58% / 0.7)";
  for (let x = left, at = lowerBound(row.start, scale.from); x < surface.width; x++) {
    let value = row.label[at - 1] ?? -Infinity;
    for (const end = scale.time(x + 1); row.start[at] < end; at++) value = Math.max(value, row.label[at]);
    if (value > -Infinity) surface.pen.fillRect(x, top + height - 1, 1, -1 - ((height - 4) * (value - low)) / (high - low || 1));
  }
  surface.write(`${low} to ${high} ${row.unit}`, left + 4, top + 8, 400, surface.colours.text);
}

export function paintRow(/** @type {Profile} */ profile, /** @type {Row} */ row, /** @type {Band} */ band) {
  if (row.kind === "samples") paintSamples(row, band);
  else if (row.kind === "counter") paintCounter(row, band);
  else paintItems(profile, row, band);
}
