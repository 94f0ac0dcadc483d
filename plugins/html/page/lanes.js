// The timeline's lines, and sums over a stretch of them.

/** @import {Profile, Row} from "./profile.js" */
/** @import {State} from "./state.js" */
import { threadName } from "./profile.js";

/** @typedef {{title: string, thread: number, input: number, rows: Row[], top: number, height: number}} Lane */

/** @type {Record<string, string>} */
export const WAIT_NAMES = { R: "Runnable", S: "Sleeping", D: "Disk", B: "Blocked" };
/** @type {Record<string, number>} */
const HEIGHTS = { counter: 34, slices: 17 };

/** The first index whose value is at least `wanted`. The values rise. */
export function lowerBound(/** @type {Float64Array} */ values, /** @type {number} */ wanted, low = 0) {
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** For each thread, a row of the moments at which it was sampled on a CPU. */
function sampleRows(/** @type {Profile} */ { samples, stacks, threads, events, length }) {
  /** @type {number[][]} */
  const times = threads.map(() => []);
  for (let at = 0; at < samples.time.length && length > 0; at++) {
    const stack = samples.stack[at];
    if (!events[stacks.event[stack]].waits) times[stacks.thread[stack]].push(samples.time[at]);
  }
  /** @type {Row[]} */
  const rows = [];
  for (const [thread, own] of times.entries()) {
    if (own.length === 0) continue;
    const start = Float64Array.from(own).sort();
    const head = { kind: "samples", name: "", unit: "", thread, input: threads[thread].input, length: own.length };
    rows.push({ ...head, start, end: start, label: new Float64Array(), waker: new Int32Array() });
  }
  return rows;
}

/** CPUs, then threads with the busiest first, each with its states, samples and slices, and then all else. */
export function lanesOf(/** @type {Profile} */ profile) {
  /** @type {Lane[]} */
  const lanes = [];
  const add = (/** @type {string} */ title, /** @type {Row[]} */ rows) => {
    const { thread, input, kind } = rows[0];
    lanes.push({ title, thread, input, rows, top: 0, height: HEIGHTS[kind] ?? 18 });
  };
  const prefix = (/** @type {Row} */ row) => (profile.inputs.length > 1 ? `${row.input + 1}: ` : "");
  const isOfThread = (/** @type {Row} */ row) => row.thread >= 0 && row.name === "";
  for (const row of profile.rows.filter((row) => row.kind === "cpu")) add(prefix(row) + row.name, [row]);
  /** @type {Map<number, Row[]>} */
  const owned = new Map();
  for (const row of [...sampleRows(profile), ...profile.rows.filter(isOfThread)]) {
    owned.set(row.thread, [...(owned.get(row.thread) ?? []), row]);
  }
  const interest = (/** @type {Row[]} */ rows) => rows.reduce((sum, row) => sum + row.length * (row.kind === "slices" || row.kind === "samples" ? 1000 : 1), 0);
  for (const [thread, rows] of [...owned].sort((a, b) => interest(b[1]) - interest(a[1]))) {
    const states = rows.filter((row) => row.kind === "runs" || row.kind === "waits");
    const others = rows.filter((row) => !states.includes(row)).map((row) => [row]);
    for (const [index, line] of (states.length ? [states, ...others] : others).entries()) {
      add(index === 0 ? prefix(line[0]) + threadName(profile.threads[thread]) : "", line);
    }
  }
  let previous = "";
  for (const row of profile.rows.filter((row) => row.kind !== "cpu" && !isOfThread(row))) {
    const title = prefix(row) + row.name;
    add(title === previous && row.kind === "slices" ? "" : title, [row]);
    previous = title;
  }
  lanes.reduce((top, lane) => (lane.top = top) + lane.height, 0);
  return lanes;
}

/** Calls `visit` with each selected item of the rows of these kinds, and how much of it is selected. */
export function visitSelected(
  /** @type {Profile} */ profile,
  /** @type {State} */ state,
  /** @type {string[]} */ kinds,
  /** @type {(row: Row, at: number, length: number) => void} */ visit,
) {
  const [from, to] = state.range.length ? state.range : [-Infinity, Infinity];
  for (const row of profile.rows) {
    if (!kinds.includes(row.kind) || (state.input >= 0 && row.input !== state.input)) continue;
    if (state.thread >= 0 && row.thread !== state.thread) continue;
    for (let at = lowerBound(row.end, from); at < row.length && row.start[at] < to; at++) {
      const length = Math.min(row.end[at], to) - Math.max(row.start[at], from);
      if (length > 0 || row.start[at] === row.end[at]) visit(row, at, length);
    }
  }
}

/** The selected slices by name, with the longest of each. */
export function sliceSums(/** @type {Profile} */ profile, /** @type {State} */ state) {
  /** @type {Map<number, {label: number, count: number, total: number, longest: number, row: Row, at: number}>} */
  const sums = new Map();
  visitSelected(profile, state, ["slices"], (row, at, length) => {
    let sum = sums.get(row.label[at]);
    if (!sum) sums.set(row.label[at], (sum = { label: row.label[at], count: 0, total: 0, longest: length, row, at }));
    sum.count++;
    sum.total += length;
    if (length > sum.longest) Object.assign(sum, { longest: length, row, at });
  });
  return [...sums.values()].sort((a, b) => b.total - a.total);
}

/** Each thread's selected time by state, as [thread, times], the busiest first. */
export function stateSums(/** @type {Profile} */ profile, /** @type {State} */ state) {
  /** @type {Map<number, Record<string, number>>} */
  const sums = new Map();
  visitSelected(profile, state, ["runs", "waits"], (row, at, length) => {
    const times = sums.get(row.thread) ?? { running: 0, R: 0, S: 0, D: 0, B: 0 };
    times[row.kind === "runs" ? "running" : String.fromCharCode(row.label[at])] += length;
    sums.set(row.thread, times);
  });
  return [...sums].sort((a, b) => b[1].running - a[1].running);
}
