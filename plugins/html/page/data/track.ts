// The timeline's tracks, as the exporter's timeline.rs writes them. A row is decoded when it is first needed.

import { lowerBound } from "../sorted";
import { Reader } from "./reader";
import type { Span, StoredTrack } from "./types";

/** Items that follow one another. `types.ts` says what the last two columns hold. */
export interface Row {
  length: number;
  start: Float64Array;
  end: Float64Array;
  label: Uint32Array | Float64Array;
  extra: Uint32Array;
}

export interface Item {
  track: Track;
  depth: number;
  at: number;
}

function readValues(reader: Reader, length: number): Row {
  const start = new Float64Array(length);
  const label = new Float64Array(length);
  for (let at = 0, time = 0; at < length; at++) {
    time += reader.signed();
    start[at] = time;
    label[at] = reader.float();
  }
  return { length, start, end: start, label, extra: new Uint32Array() };
}

function readStretches(reader: Reader, length: number): Row {
  const start = new Float64Array(length);
  const end = new Float64Array(length);
  const label = new Uint32Array(length);
  const extra = new Uint32Array(length);
  for (let at = 0, time = 0; at < length; at++) {
    time += reader.signed();
    start[at] = time;
    end[at] = time + reader.next();
    label[at] = reader.next();
    // Most rows have none, and memory that is never written costs nothing.
    const more = reader.next();
    if (more !== 0) extra[at] = more;
  }
  return { length, start, end, label, extra };
}

export class Track {
  readonly kind;
  readonly input;
  readonly name;
  readonly unit;
  readonly cpu;
  /** The thread whose own track it is. */
  readonly thread;
  /** That, or any thread of the process that owns it. */
  readonly owner;
  readonly nests;
  readonly isCounted;
  /** What links know it by. */
  id = "";
  private readonly rows: Row[] = [];

  constructor(
    private readonly stored: StoredTrack,
    private readonly bytes: Uint8Array,
  ) {
    this.kind = stored.kind;
    this.input = stored.input;
    this.name = stored.name ?? "";
    this.unit = stored.unit ?? "";
    this.cpu = stored.cpu ?? undefined;
    this.thread = stored.thread ?? undefined;
    this.owner = this.thread ?? stored.ofProcess ?? undefined;
    this.nests = stored.nests ?? false;
    this.isCounted = stored.isCounted ?? false;
  }

  get depth(): number {
    return this.stored.rows.length;
  }

  row(depth = 0): Row {
    const [offset, length] = this.stored.rows[depth];
    const read = this.kind === "counter" ? readValues : readStretches;
    return (this.rows[depth] ??= read(new Reader(this.bytes, offset), length));
  }

  /** The last item of a row that starts by `time`, if it lasts beyond that. */
  itemAt(time: number, depth = 0): Item | undefined {
    const row = this.row(depth);
    const at = lowerBound(row.start, Math.floor(time) + 1) - 1;
    return row.end[at] > time ? { track: this, depth, at } : undefined;
  }
}

export function spanOf({ track, depth, at }: Item): Span {
  const row = track.row(depth);
  return [row.start[at], row.end[at]];
}

export function labelOf({ track, depth, at }: Item): number {
  return track.row(depth).label[at];
}

export function extraOf({ track, depth, at }: Item): number {
  return track.row(depth).extra[at];
}

export function isSameItem(one: Item, other: Item | undefined): boolean {
  return one.track === other?.track && one.depth === other.depth && one.at === other.at;
}
