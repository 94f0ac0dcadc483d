// Slices: their sums by name, as `report` has them, and where they lie in one another.

import type { Recording } from "../data/recording";
import { type Item, labelOf, type Row, spanOf, type Track } from "../data/track";
import { ALL_TIME, type Span } from "../data/types";
import { memo } from "../memo";
import type { Scope } from "../scope";
import { lowerBound } from "../sorted";

export interface SliceSum {
  label: number;
  count: number;
  total: number;
  /** The total, less the time of the slices inside them. */
  own: number;
  longest: number;
  longestItem: Item;
  /** Those that have any of them. */
  tracks: Track[];
}

type Length = (start: number, end: number) => number;

/** How long the part of a stretch is that lies in a range and passed the page's filters. */
function lengthsOn(recording: Recording, track: Track, [from, to]: Span): Length {
  const windows = recording.windowsOf(track.input, track.owner);
  if (!windows) return (start, end) => Math.max(0, Math.min(end, to) - Math.max(start, from));
  return (start, end) =>
    Math.max(0, windows.passedBefore(Math.min(end, to)) - windows.passedBefore(Math.max(start, from)));
}

/** Takes the time of each slice of a row from its parent. One that outlasts that takes it from the callers too. */
function takeFromParents(rows: Row[], first: number, last: number, length: Length, sums: (SliceSum | undefined)[]) {
  const row = rows[rows.length - 1];
  const after = new Int32Array(rows.length);
  for (let at = first; at < last; at++) {
    let time = row.start[at];
    for (let depth = rows.length - 2; depth >= 0 && time < row.end[at]; depth--) {
      const outer = rows[depth];
      after[depth] = lowerBound(outer.start, row.start[at] + 1, after[depth]);
      const parent = after[depth] - 1;
      const sum = sums[outer.label[parent]];
      if (sum) sum.own -= length(time, Math.min(row.end[at], outer.end[parent]));
      time = Math.max(time, outer.end[parent]);
    }
  }
}

function addTrack(recording: Recording, track: Track, range: Span, sums: (SliceSum | undefined)[]): void {
  const lengthOf = lengthsOn(recording, track, range);
  const windows = recording.windowsOf(track.input, track.owner);
  // A slice counts if any moment of it passes, as at an instant that --slice names.
  const holdsMoment = (start: number, end: number) =>
    start === end || windows?.hasInstant(Math.max(start, range[0]), Math.min(end, range[1] - 1));
  const rows = [];
  for (let depth = 0; depth < track.depth; depth++) {
    const row = track.row(depth);
    const first = lowerBound(row.end, range[0]);
    const last = lowerBound(row.start, range[1], first);
    for (let at = first; at < last; at++) {
      const length = lengthOf(row.start[at], row.end[at]);
      if (length === 0 && !holdsMoment(row.start[at], row.end[at])) continue;
      const label = row.label[at];
      let sum = sums[label];
      if (!sum) {
        sum = {
          label,
          count: 0,
          total: 0,
          own: 0,
          longest: length,
          longestItem: { track, depth, at },
          tracks: [track],
        };
        sums[label] = sum;
      }
      sum.count++;
      sum.total += length;
      sum.own += length;
      if (sum.tracks[sum.tracks.length - 1] !== track) sum.tracks.push(track);
      if (length > sum.longest) {
        sum.longest = length;
        sum.longestItem = { track, depth, at };
      }
    }
    rows.push(row);
    if (track.nests) takeFromParents(rows, first, last, lengthOf, sums);
  }
}

/** The longest first. */
export const sliceSums = memo((recording: Recording, tracks: Track[], range: Span | null): SliceSum[] => {
  const sums = new Array<SliceSum | undefined>(recording.texts.count).fill(undefined);
  for (const track of tracks) addTrack(recording, track, range ?? ALL_TIME, sums);
  return sums.filter((sum) => sum !== undefined).sort((a, b) => b.total - a.total || b.count - a.count);
}, 3);

export function sliceTracks(recording: Recording, scope: Scope): Track[] {
  return recording.tracks.filter((track) => track.kind === "slices" && track.isCounted && scope.hasTrack(track));
}

/** As much of a slice as passed the page's filters. */
export function sliceLength(recording: Recording, slice: Item): number {
  return lengthsOn(recording, slice.track, ALL_TIME)(...spanOf(slice));
}

/** The slices of a track that hold a moment, innermost first. */
export function slicesAt(track: Track, time: number, belowDepth = track.depth): Item[] {
  const items = Array.from({ length: belowDepth }, (_, depth) => track.itemAt(time, depth));
  return items.filter((item) => item !== undefined).reverse();
}

/** Where a thread mostly was: the slices that cover more than half as much of a span as any does, innermost first. */
export function slicesCovering(recording: Recording, thread: number, [from, to]: Span): Item[] {
  const found: { item: Item; shared: number }[] = [];
  let most = 0;
  for (const track of recording.tracksOf(thread).filter(({ kind }) => kind === "slices")) {
    for (let depth = 0; depth < track.depth; depth++) {
      const row = track.row(depth);
      for (let at = lowerBound(row.end, from); at < row.length && row.start[at] < to; at++) {
        const shared = Math.min(row.end[at], to) - Math.max(row.start[at], from);
        most = Math.max(most, shared);
        if (shared > most / 2) found.push({ item: { track, depth, at }, shared });
      }
    }
  }
  const length = (item: Item) => spanOf(item)[1] - spanOf(item)[0];
  const items = found.filter(({ shared }) => shared > most / 2).map(({ item }) => item);
  return items.reverse().sort((a, b) => length(a) - length(b));
}

/** The slice of the same name that starts next, or with a step of -1 last before it, on any of some tracks. */
export function namesake(tracks: Track[], slice: Item, step: 1 | -1): Item | undefined {
  const label = labelOf(slice);
  const [start] = spanOf(slice);
  let nearest: Item | undefined;
  let distance = Infinity;
  for (const track of tracks) {
    for (let depth = 0; depth < track.depth; depth++) {
      const row = track.row(depth);
      let at = step > 0 ? lowerBound(row.start, start + 1) : lowerBound(row.start, start) - 1;
      // Beyond the row's ends, the distance is no number.
      for (; Math.abs(row.start[at] - start) < distance; at += step) {
        if (row.label[at] !== label) continue;
        nearest = { track, depth, at };
        distance = Math.abs(row.start[at] - start);
      }
    }
  }
  return nearest;
}
