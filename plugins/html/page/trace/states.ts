// What threads were doing: their runs and waits, and who ended those.

import type { Recording } from "../data/recording";
import { extraOf, type Item, labelOf, spanOf, type Track } from "../data/track";
import type { Span } from "../data/types";
import { lowerBound } from "../sorted";

/** In the order of the exporter's codes for waits. */
const WAIT_STATES = ["runnable", "sleeping", "disk", "blocked"] as const;
export const STATES = ["running", ...WAIT_STATES] as const;
export type ThreadState = (typeof STATES)[number];
export type StateTimes = Record<ThreadState, number>;

const STATE_BITS = 3;
const IS_UNFINISHED = 4;
const REASON_SHIFT = 3;
const INTERRUPT = 1;
const FIRST_WAKER = 2;

export function waitState(label: number): ThreadState {
  return WAIT_STATES[label & STATE_BITS];
}

export function stateOf(item: Item): ThreadState {
  return item.track.kind === "waits" ? waitState(labelOf(item)) : "running";
}

/** The kernel function in which it was blocked. */
export function reasonOf({ data }: Recording, item: Item): string | undefined {
  return item.track.kind === "waits" ? data.reasons[(labelOf(item) >>> REASON_SHIFT) - 1] : undefined;
}

export function wakerOf(item: Item): number | undefined {
  return item.track.kind === "waits" && extraOf(item) >= FIRST_WAKER ? extraOf(item) - FIRST_WAKER : undefined;
}

/** When a wait's wake-up came. A sleep ends with it, and a wait for a CPU begins with it. */
export function wakeTime(wait: Item): number {
  return spanOf(wait)[stateOf(wait) === "runnable" ? 0 : 1];
}

/** Why a wait that no thread ended came to its end. */
export function endWithoutWaker(recording: Recording, wait: Item): string {
  const [start, end] = spanOf(wait);
  const isRunnable = stateOf(wait) === "runnable";
  if (!isRunnable && labelOf(wait) & IS_UNFINISHED) return "nothing: it outlasted the recording";
  // A recorded wake-up parts a sleep from the wait for a CPU after it.
  const otherHalf = wait.track.itemAt(isRunnable ? start - 1 : end);
  const wasWoken = otherHalf !== undefined && (stateOf(otherHalf) === "runnable") !== isRunnable;
  if (wasWoken || extraOf(wait) === INTERRUPT) return "timer or interrupt";
  const ranBefore = recording.trackOf(wait.track.thread ?? -1, "runs")?.itemAt(start - 1);
  return isRunnable && ranBefore ? "nothing: it was preempted" : "unknown";
}

/** A thread's run or wait at a moment. */
export function stateAt(recording: Recording, thread: number, time: number): Item | undefined {
  return recording.trackOf(thread, "runs")?.itemAt(time) ?? recording.trackOf(thread, "waits")?.itemAt(time);
}

function itemsWithin(track: Track | undefined, [from, to]: Span): Item[] {
  if (!track) return [];
  const row = track.row();
  const items = [];
  for (let at = lowerBound(row.end, from + 1); at < row.length && row.start[at] < to; at++) {
    items.push({ track, depth: 0, at });
  }
  return items;
}

/** A thread's runs and waits that share time with a span, in their order. */
export function statesWithin(recording: Recording, thread: number, span: Span): Item[] {
  const runs = itemsWithin(recording.trackOf(thread, "runs"), span);
  const waits = itemsWithin(recording.trackOf(thread, "waits"), span);
  const startOf = ({ track, at }: Item) => track.row().start[at];
  return runs.concat(waits).sort((a, b) => startOf(a) - startOf(b));
}

export function stateTimes(recording: Recording, thread: number, [from, to]: Span): StateTimes {
  const times = { running: 0, runnable: 0, sleeping: 0, disk: 0, blocked: 0 };
  for (const kind of ["runs", "waits"] as const) {
    const row = recording.trackOf(thread, kind)?.row();
    if (!row) continue;
    for (let at = lowerBound(row.end, from); at < row.length && row.start[at] < to; at++) {
      const state = kind === "runs" ? "running" : waitState(row.label[at]);
      times[state] += Math.min(row.end[at], to) - Math.max(row.start[at], from);
    }
  }
  return times;
}
