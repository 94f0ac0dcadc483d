// Finding what lies on a band: under the pointer, or next to what is chosen.

import type { Recording } from "../data/recording";
import { type Item, spanOf, type Track } from "../data/track";
import { lowerBound } from "../sorted";
import { type Choice, spanOfChoice } from "../trace/choice";
import type { Band } from "./layout";
import { MIN_MARK_WIDTH } from "./picture";
import { valueEnd } from "./rows";
import type { Viewport } from "./viewport";

/** By how many pixels the pointer may miss. */
const SLACK = 3;

function tracksOf(band: Band | undefined): { track: Track; depth: number }[] {
  if (band?.kind !== "line" || "samples" in band.line) return [];
  const { tracks, depth } = band.line;
  return tracks.map((track) => ({ track, depth }));
}

function itemNear(recording: Recording, track: Track, depth: number, from: number, to: number): Item | undefined {
  const row = track.row(depth);
  if (track.kind === "counter") {
    const at = lowerBound(row.start, to) - 1;
    return at >= 0 && valueEnd(recording, track, at) >= from ? { track, depth, at } : undefined;
  }
  const at = lowerBound(row.end, from);
  return row.start[at] <= to ? { track, depth, at } : undefined;
}

export function choiceAt(
  recording: Recording,
  viewport: Viewport,
  band: Band | undefined,
  x: number,
): Choice | undefined {
  if (band?.kind === "marks") {
    const isUnder = (start: number, end: number) =>
      viewport.x(start) - SLACK <= x && x <= Math.max(viewport.x(end), viewport.x(start) + MIN_MARK_WIDTH);
    const mark = band.marks.findLast(({ start, length }) => isUnder(start, start + length));
    return mark && { mark };
  }
  for (const slack of [0, SLACK]) {
    for (const { track, depth } of tracksOf(band)) {
      const item = itemNear(recording, track, depth, viewport.time(x - slack), viewport.time(x + slack));
      if (item) return { item };
    }
  }
  return undefined;
}

/** The next thing on a band, or with a step of -1 the one before. It goes from `current`, or else from a time. */
export function neighbour(
  band: Band | undefined,
  current: Choice | undefined,
  time: number,
  step: 1 | -1,
): Choice | undefined {
  const startOf = (choice: Choice) => spanOfChoice(choice)?.[0] ?? time;
  if (band?.kind === "marks") {
    const marks = band.marks.toSorted((a, b) => step * (a.start - b.start));
    const own = current && "mark" in current ? marks.indexOf(current.mark) : -1;
    const mark = own >= 0 ? marks[own + 1] : marks.find(({ start }) => step * (start - time) >= 0);
    return mark && { mark };
  }
  const tracks = tracksOf(band);
  const item = current && "item" in current ? current.item : undefined;
  const isOnBand = tracks.some(({ track, depth }) => track === item?.track && depth === item.depth);
  const from = item && isOnBand ? spanOf(item)[0] : time;
  const candidates = tracks.flatMap(({ track, depth }) => {
    const row = track.row(depth);
    // On a new line, that is first what goes on at the time.
    const next = isOnBand ? lowerBound(row.start, from + 1) : lowerBound(row.end, from);
    let at = step > 0 ? next : lowerBound(row.start, from) - 1;
    if (isOnBand && item?.track === track) at = item.at + step;
    return at >= 0 && at < row.length ? [{ item: { track, depth, at } }] : [];
  });
  return candidates.sort((a, b) => step * (startOf(a) - startOf(b)))[0];
}
