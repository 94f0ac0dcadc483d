// Painting one line of the timeline. The work follows the pixels, and not the number of slices.

import type { Recording } from "../data/recording";
import type { Row, Track } from "../data/track";
import { roughValue } from "../format";
import { lowerBound } from "../sorted";
import { itemName } from "../trace/choice";
import { waitState } from "../trace/states";
import { hashOf, ON_BOX, type Surface } from "../ui/canvas";
import type { Line } from "./lanes";
import type { Viewport } from "./viewport";

export interface Brush {
  recording: Recording;
  surface: Surface;
  viewport: Viewport;
  top: number;
  height: number;
}

const ASLEEP = "hsl(230 30% 60% / 0.2)";
const STATE_COLOURS = {
  running: "hsl(140 45% 58%)",
  runnable: "hsl(48 88% 62%)",
  disk: "hsl(18 85% 66%)",
  sleeping: ASLEEP,
  blocked: ASLEEP,
};
const SEVERITIES: Record<string, number> = { W: 1, E: 2, F: 2 };
const LOG_COLOURS = ["hsl(210 25% 58%)", "hsl(40 90% 52%)", "hsl(4 80% 58%)"];
const COUNTER_COLOUR = "hsl(200 60% 55% / 0.6)";
/** The least width of something that has no length. */
const MOMENT_WIDTH = 3;
const MIN_LABEL_WIDTH = 24;
const BAR_WIDTH = 3;

/** Slices whose names differ only in a number, such as frames, have one colour. */
function colourOfName(name: string): string {
  return `hsl(${hashOf(name.replace(/\d+/g, "")) % 360} 55% 74%)`;
}

/** By the text of a slice's name, and by thread. */
const knownColours = { slices: [] as string[], cpu: [] as string[] };

function colourOf({ data, texts }: Recording, track: Track, row: Row, at: number): string {
  const label = row.label[at];
  switch (track.kind) {
    case "runs":
      return STATE_COLOURS.running;
    case "waits":
      return STATE_COLOURS[waitState(label)];

    case "cpu":
      return (knownColours.cpu[label] ??= colourOfName(data.threads[label].process));
    default:
      return (knownColours.slices[label] ??= colourOfName(texts.get(label)));
  }
}

function paintItems({ recording, surface, viewport, top, height }: Brush, track: Track, depth: number): void {
  const row = track.row(depth);
  let colour = "";
  for (let at = lowerBound(row.end, viewport.from); at < row.length && row.start[at] <= viewport.to; ) {
    const x = viewport.clampedX(row.start[at]);
    const width = Math.max(row.start[at] === row.end[at] ? MOMENT_WIDTH : 1, viewport.clampedX(row.end[at]) - x);
    const own = colourOf(recording, track, row, at);
    if (own !== colour) surface.pen.fillStyle = own;
    colour = own;
    if (width > MOMENT_WIDTH) surface.pen.fillRect(x, top + 1, width - 0.5, height - 2);
    else surface.pen.fillRect(Math.floor(x), top + 1, Math.round(width), height - 2);
    if (width > MIN_LABEL_WIDTH) {
      const name = itemName(recording, { track, depth, at });
      surface.write(name, x + 3, top + height / 2, width - 5, own === ASLEEP ? surface.colours.soft : ON_BOX);
      colour = "";
    }
    at = width > MOMENT_WIDTH ? at + 1 : lowerBound(row.end, viewport.time(Math.floor(x) + width), at + 1);
  }
}

/** Where lines share a pixel, the most severe shows. */
function paintLog({ surface, viewport, top, height }: Brush, track: Track): void {
  const { start, extra } = track.row();
  const severities = new Map<number, number>();
  for (let at = lowerBound(start, viewport.from); at < start.length && start[at] <= viewport.to; at++) {
    const x = Math.floor(viewport.x(start[at]));
    severities.set(x, Math.max(severities.get(x) ?? 0, SEVERITIES[String.fromCharCode(extra[at])] ?? 0));
  }
  for (const [x, severity] of [...severities].sort((a, b) => a[1] - b[1])) {
    surface.fill(LOG_COLOURS[severity], x, top + 1, MOMENT_WIDTH, height - 2);
  }
}

export function barStart(viewport: Viewport, bar: number): number {
  return viewport.time(viewport.left + bar * BAR_WIDTH);
}

export function barAt(viewport: Viewport, time: number): number {
  return Math.floor((viewport.x(time) - viewport.left) / BAR_WIDTH);
}

/** Each is as tall as its part of the tallest, or of `least` if that is more. */
export function paintBars(
  { surface, viewport, top, height }: Brush,
  bars: Float64Array,
  least: number,
  colour: string,
) {
  const scale = (height - 3) / bars.reduce((a, b) => Math.max(a, b), least);
  surface.pen.fillStyle = colour;
  for (const [bar, value] of bars.entries()) {
    if (value > 0)
      surface.pen.fillRect(viewport.left + bar * BAR_WIDTH, top + height - 1, BAR_WIDTH, -Math.max(1, value * scale));
  }
}

const knownBars = new WeakMap<object, { place: string; bars: Float64Array }>();

/** The bars of something, which `fill` works out again only once the window has changed. */
export function barsOf(viewport: Viewport, subject: object, fill: (bars: Float64Array) => void): Float64Array {
  const place = `${viewport.from} ${viewport.to} ${viewport.width}`;
  let known = knownBars.get(subject);
  if (known?.place !== place) {
    known = { place, bars: new Float64Array(Math.max(0, Math.ceil((viewport.width - viewport.left) / BAR_WIDTH))) };
    fill(known.bars);
    knownBars.set(subject, known);
  }
  return known.bars;
}

/** Adds the number of moments that lie in each bar. */
export function addMoments({ from, to, perPixel }: Viewport, times: Float64Array, bars: Float64Array): void {
  const perTime = 1 / (perPixel * BAR_WIDTH);
  for (let at = 0; at < times.length; at++) {
    const time = times[at];
    if (time >= from && time <= to) bars[Math.min(((time - from) * perTime) | 0, bars.length - 1)]++;
  }
}

const counterRanges = new WeakMap<Track, [low: number, high: number]>();

function rangeOfCounter(track: Track): [low: number, high: number] {
  let range = counterRanges.get(track);
  if (!range) {
    range = [Infinity, -Infinity];
    for (const value of track.row().label) {
      range[0] = Math.min(range[0], value);
      range[1] = Math.max(range[1], value);
    }
    counterRanges.set(track, range);
  }
  return range;
}

/** How long a counter is known to keep a value: until the next, but not into time that was left out or not recorded. */
export function valueEnd(recording: Recording, track: Track, at: number): number {
  const { start } = track.row();
  const windows = recording.windowsOf(track.input, track.owner) ?? recording.inputWindows[track.input];
  return Math.min(start[at + 1] ?? Infinity, windows.endOf(start[at]));
}

/** Each pixel shows the highest value that the counter had in it. */
function paintCounter({ recording, surface, viewport, top, height }: Brush, track: Track): void {
  const row = track.row();
  const [low, high] = rangeOfCounter(track);
  const base = Math.min(low, 0);
  const scale = (height - 4) / (Math.max(high, 0) - base || 1);
  surface.pen.fillStyle = COUNTER_COLOUR;
  for (let at = Math.max(0, lowerBound(row.start, viewport.from) - 1); row.start[at] <= viewport.to; ) {
    const x = Math.floor(viewport.clampedX(row.start[at]));
    const next = row.start[at] < viewport.from ? at + 1 : lowerBound(row.start, viewport.time(x + 1), at + 1);
    let highest = -Infinity;
    for (; at < next; at++) highest = Math.max(highest, row.label[at]);
    const end = valueEnd(recording, track, next - 1);
    if (end < viewport.from) continue;
    const width = Math.floor(viewport.clampedX(end)) - x;
    surface.pen.fillRect(x, top + height - 1, 1, -1 - scale * (highest - base));
    if (width > 1) surface.pen.fillRect(x + 1, top + height - 1, width - 1, -1 - scale * (row.label[next - 1] - base));
  }
}

export function describeCounter(track: Track): string {
  const [low, high] = rangeOfCounter(track).map((value) => roughValue(value, track.unit));
  return low === high ? low : `${low} to ${high}`;
}

export function paintLine(brush: Brush, line: Line): void {
  if ("samples" in line) {
    const bars = barsOf(brush.viewport, line.samples, (empty) => addMoments(brush.viewport, line.samples, empty));
    return paintBars(brush, bars, 1, brush.surface.colours.accent);
  }
  // A short run must not vanish under the sleeps around it.
  for (const track of line.tracks.toSorted((a, b) => Number(a.kind === "runs") - Number(b.kind === "runs"))) {
    if (track.kind === "counter") paintCounter(brush, track);
    else if (track.kind === "log") paintLog(brush, track);
    else paintItems(brush, track, line.depth);
  }
}
