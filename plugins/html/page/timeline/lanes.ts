// What the timeline has: groups of lanes, the busiest first. A lane is a CPU, a thread, a counter or another track.

import { WAITS } from "../data/profile";
import { distinctNames, processName, type Recording, threadName } from "../data/recording";
import type { Row, Track } from "../data/track";
import type { Thread } from "../data/types";

/** One line of a lane. A thread's runs and waits share one. */
export type Line = { tracks: Track[]; depth: number } | { samples: Float64Array };

export interface Lane {
  /** What a link knows it by. */
  id: string;
  title: string;
  input: number;
  /** The thread that it is. */
  thread?: number;
  /** That, or any thread of the process that it belongs to. */
  owner?: number;
  tracks: Track[];
  /** When its thread was sampled on a CPU, in no order. */
  samples?: Float64Array;
  group?: Group;
}

export interface Group {
  title: string;
  lanes: Lane[];
  /** A group inside it, of the counters that never change. */
  constants?: Group;
  parent?: Group;
}

/** How busy something is. Time on a CPU goes before samples, and those before time in slices. */
type Load = [running: number, samples: number, inSlices: number, values: number];

function coveredTime({ start, end }: Row): number {
  return end.reduce((sum, time, at) => sum + time - start[at], 0);
}

function loadOf(lane: Lane): Load {
  const timeIn = (kind: string) =>
    lane.tracks.reduce((sum, track) => sum + (track.kind === kind ? coveredTime(track.row()) : 0), 0);
  const values = lane.tracks[0]?.kind === "counter" ? lane.tracks[0].row().length : 0;
  return [timeIn("runs"), lane.samples?.length ?? 0, timeIn("slices"), values];
}

function busierFirst(a: Load, b: Load): number {
  return b.map((value, at) => value - a[at]).find((difference) => difference !== 0) ?? 0;
}

function sortedByLoad<T>(all: T[], load: (one: T) => Load): T[] {
  const loads = new Map(all.map((one) => [one, load(one)]));
  return all.toSorted((a, b) => busierFirst(loads.get(a) as Load, loads.get(b) as Load));
}

function isConstant({ tracks: [track] }: Lane): boolean {
  return track?.kind === "counter" && track.row().label.every((value, _, all) => value === all[0]);
}

/** By thread. Those of a derived event stand for time that scheduling or slices show already. */
function sampleTimes(recording: Recording): Map<number, Float64Array> {
  const { events, threads, inputs } = recording.data;
  if (events.every((event) => event.isDerived)) return new Map();
  const { samples, stacks } = recording.profile("tidy");
  const isTimed = threads.map((thread) => inputs[thread.input].times !== null);
  const isShown = (stack: number) =>
    !events[stacks.event[stack]].isDerived && !(stacks.traits[stack] & WAITS) && isTimed[stacks.thread[stack]];
  const counts = new Int32Array(threads.length);
  for (let stack = 0; stack < stacks.node.length; stack++) {
    if (isShown(stack)) counts[stacks.thread[stack]] += stacks.first[stack + 1] - stacks.first[stack];
  }
  const times = Array.from(counts, (count) => new Float64Array(count));
  for (let stack = 0; stack < stacks.node.length; stack++) {
    if (!isShown(stack)) continue;
    const thread = stacks.thread[stack];
    for (let at = stacks.first[stack]; at < stacks.first[stack + 1]; at++)
      times[thread][--counts[thread]] = samples.time[at];
  }
  return new Map([...times.entries()].filter(([, own]) => own.length > 0));
}

function threadLanes(recording: Recording): Lane[] {
  const samples = sampleTimes(recording);
  return recording.data.threads.flatMap((own, thread) => {
    const tracks = recording.tracksOf(thread).filter(({ kind }) => kind !== "calls" && kind !== "counter");
    if (tracks.length === 0 && !samples.has(thread)) return [];
    const id = recording.threadIds[thread];
    return {
      id,
      title: threadName(own),
      input: own.input,
      thread,
      owner: thread,
      tracks,
      samples: samples.get(thread),
    };
  });
}

function otherLanes(recording: Recording): Lane[] {
  const tracks = recording.tracks.filter((track) => track.thread === undefined || track.kind === "counter");
  return tracks.map((track) => {
    return {
      id: track.id,
      title: recording.trackTitle(track),
      input: track.input,
      owner: track.owner,
      tracks: [track],
    };
  });
}

/** The main thread, the other threads, other slices, and then counters. */
function rankInProcess(threads: Thread[], { thread, tracks }: Lane): number {
  if (thread !== undefined) return threads[thread].tid === threads[thread].pid ? 0 : 1;
  return tracks[0].kind === "counter" ? 3 : 2;
}

function makeGroup(title: string, all: Lane[]): Group {
  const constant = all.filter(isConstant).sort((a, b) => a.title.localeCompare(b.title));
  const group: Group = { title, lanes: all.filter((lane) => !isConstant(lane)) };
  if (constant.length > 0) group.constants = { title: "constant counter", lanes: constant, parent: group };
  for (const one of [group, group.constants]) for (const lane of one?.lanes ?? []) lane.group = one;
  return group;
}

function groupBy<T>(all: T[], keyOf: (one: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const one of all) {
    const group = groups.get(keyOf(one));
    if (group) group.push(one);
    else groups.set(keyOf(one), [one]);
  }
  return [...groups.values()];
}

/** Which side and run, or which input, a lane is of. Empty if there is only one. */
function sideLabel({ data }: Recording, { input, owner }: Lane): string {
  const { inputs, comparison } = data;
  const thread = data.threads[owner ?? -1];
  const side = inputs.length === 2 ? input : (thread?.side ?? null);
  if (!comparison || side === null) return inputs.length > 1 ? `${inputs[input].name.split(/[/\\]/).at(-1)}: ` : "";
  const name = inputs.length === 1 ? comparison.names[side] : ["before", "after"][side];
  const run = comparison.runs[side] > 1 ? (thread?.run ?? null) : null;
  return run === null ? `${name}: ` : `${name}, run ${run + 1}: `;
}

/** The CPUs and whatever else belongs to no process, and then the processes. */
export function groupsOf(recording: Recording): Group[] {
  const { threads } = recording.data;
  const all = [...threadLanes(recording), ...otherLanes(recording)];
  const loads = new Map(all.map((lane) => [lane, loadOf(lane)]));
  const lanes = sortedByLoad(all, (lane) => loads.get(lane) as Load);
  const distinct = distinctNames();
  const titled = (title: string, own: Lane[]) => makeGroup(distinct(sideLabel(recording, own[0]) + title), own);

  const KINDS = ["CPUs", "Other tracks", "Counters"];
  const kindOf = ({ tracks: [{ kind }] }: Lane) => KINDS[kind === "cpu" ? 0 : kind === "counter" ? 2 : 1];
  const cpuOf = ({ tracks: [track] }: Lane) => (track.kind === "cpu" ? (track.cpu ?? 0) : 0);
  const unowned = lanes.filter((lane) => lane.owner === undefined);
  unowned.sort(
    (a, b) => a.input - b.input || KINDS.indexOf(kindOf(a)) - KINDS.indexOf(kindOf(b)) || cpuOf(a) - cpuOf(b),
  );
  const system = groupBy(unowned, (lane) => `${lane.input} ${kindOf(lane)}`).map((own) => titled(kindOf(own[0]), own));

  const ownerOf = (lane: Lane) => threads[lane.owner as number];
  const owned = lanes.filter((lane) => lane.owner !== undefined);
  const processes = groupBy(owned, (lane) => `${lane.input} ${ownerOf(lane).pid} ${ownerOf(lane).processId}`);
  const sum = (own: Lane[]) =>
    [0, 1, 2, 3].map((at) => own.reduce((total, lane) => total + (loads.get(lane) as Load)[at], 0)) as Load;
  const ofProcess = (own: Lane[]) => {
    const owner = ownerOf(own[0]);
    const ranked = own.toSorted((a, b) => rankInProcess(threads, a) - rankInProcess(threads, b));
    return titled(owner.pid < 0 ? "Threads of unknown processes" : processName(owner), ranked);
  };
  return [...system, ...sortedByLoad(processes, sum).map(ofProcess)];
}

/** Its states, its samples, its log lines, and then its slices, of each track at most `maxDepth` levels. */
export function linesOf({ tracks, samples }: Lane, maxDepth: number): Line[] {
  const states = tracks.filter(({ kind }) => kind === "runs" || kind === "waits");
  const lines: Line[] = states.length > 0 ? [{ tracks: states, depth: 0 }] : [];
  if (samples) lines.push({ samples });
  for (const track of tracks.filter((one) => !states.includes(one))) {
    for (let depth = 0; depth < Math.min(track.depth, maxDepth); depth++) lines.push({ tracks: [track], depth });
  }
  return lines;
}
