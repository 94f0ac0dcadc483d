// How busy a group is over time, which its heading shows even when it is closed.

import type { Row } from "../data/track";
import { lowerBound } from "../sorted";
import type { Group } from "./lanes";
import { addMoments, barAt, barsOf, barStart, type Brush, paintBars } from "./rows";
import type { Viewport } from "./viewport";

const LOAD_COLOUR = "hsl(218 45% 60% / 0.55)";

const runningTotals = new WeakMap<Row, Float64Array>();

/** By item, the length of those before it. */
function lengthsBefore(row: Row): Float64Array {
  let totals = runningTotals.get(row);
  if (!totals) {
    totals = new Float64Array(row.length + 1);
    for (let at = 0; at < row.length; at++) totals[at + 1] = totals[at] + row.end[at] - row.start[at];
    runningTotals.set(row, totals);
  }
  return totals;
}

/** Adds the part of each bar's time that a row covers. */
function addCoverage(viewport: Viewport, row: Row, bars: Float64Array): void {
  const totals = lengthsBefore(row);
  const coveredBefore = (time: number, at: number) => totals[at] + Math.max(0, time - (row.start[at] ?? time));
  for (let bar = 0, at = lowerBound(row.end, viewport.from); at < row.length; bar++) {
    bar = Math.max(bar, barAt(viewport, row.start[at]));
    if (bar >= bars.length) break;
    const start = barStart(viewport, bar);
    const end = barStart(viewport, bar + 1);
    const next = lowerBound(row.end, end, at);
    bars[bar] += (coveredBefore(end, next) - coveredBefore(start, at)) / (end - start);
    at = next;
  }
}

/** By time on a CPU, or else by samples, or else by time in slices. */
function addLoad(viewport: Viewport, { lanes }: Group, bars: Float64Array): void {
  const tracks = lanes.flatMap((lane) => lane.tracks);
  const runs = tracks.filter(({ kind }) => kind === "runs" || kind === "cpu");
  const samples = runs.length > 0 ? [] : lanes.flatMap((lane) => (lane.samples ? [lane.samples] : []));
  const rows = runs.length + samples.length > 0 ? runs : tracks.filter(({ kind }) => kind === "slices");
  for (const times of samples) addMoments(viewport, times, bars);
  for (const track of rows) addCoverage(viewport, track.row(), bars);
}

export function paintLoad(brush: Brush, group: Group): void {
  const bars = barsOf(brush.viewport, group, (empty) => addLoad(brush.viewport, group, empty));
  paintBars(brush, bars, 1, LOAD_COLOUR);
}
