// Which samples the user's choices keep, and with how much of their weight.

import { HAS_LENGTH, type Profile, ROOT } from "../data/profile";
import type { Recording } from "../data/recording";
import { ALL_TIME, type Span } from "../data/types";
import { memo } from "../memo";
import { matchFunctions } from "../patterns";
import type { Scope } from "../scope";
import type { State } from "../state";
import { Selection } from "./selection";

/** A comparison has three selections at once: of both sides, and of each. */
const MAX_KEPT = 4;

/** A range as far as the samples' times can tell it. */
export function rangeOfSamples({ data }: Recording, range: Span | null): Span | null {
  return range && [Math.floor(range[0] / data.tick) * data.tick, Math.ceil(range[1] / data.tick) * data.tick];
}

/** By stack, its innermost node whose function matches a pattern, or the root if it has none. */
export const innermostMatches = memo((recording: Recording, { frames, nodes, stacks }: Profile, pattern: string) => {
  const { flags } = matchFunctions(recording, pattern);
  const isMatch = Uint8Array.from(frames, (frame) => Number(flags[frame.routine]));
  const { frame, parent } = nodes;
  const matches = new Int32Array(stacks.node.length);
  // The matches on the way to the stack before, outermost first. A stack shares those that are not after its fork.
  const open = [ROOT];
  for (let stack = 0, previous = ROOT; stack < matches.length; stack++) {
    const leaf = stacks.node[stack];
    const fork = leaf > previous ? parent[previous + 1] : leaf;
    while (open[open.length - 1] > fork) open.pop();
    // Every node leads to a stack, so those between two stacks are all on the way to the second.
    for (let node = previous + 1; node <= leaf; node++) if (isMatch[frame[node]]) open.push(node);
    matches[stack] = open[open.length - 1];
    previous = leaf;
  }
  return matches;
}, MAX_KEPT);

/** By thread, the event whose samples are wanted, or -1. `events` has one for each side of a comparison. */
const wantedEvents = memo((recording: Recording, scope: Scope, events: number[], withIdle: boolean) => {
  return Int32Array.from(recording.data.threads, (thread, index) => {
    const event = events.length === 1 ? events[0] : (events[thread.side ?? -1] ?? -1);
    const isAside = thread.isIdle && recording.data.events[event]?.hasWaits && !withIdle && scope.thread === undefined;
    return scope.hasThread(index) && !isAside ? event : -1;
  });
}, MAX_KEPT);

/** By stack. As on the command line, patterns see the frames that are hidden too. One that is not valid does nothing. */
const wantedStacks = memo(
  (recording: Recording, profile: Profile, eventOfThread: Int32Array, needed: string[], ignored: string[]) => {
    const { thread, event } = profile.stacks;
    const isWanted = new Uint8Array(thread.length);
    for (let stack = 0; stack < thread.length; stack++)
      isWanted[stack] = +(eventOfThread[thread[stack]] === event[stack]);
    const keep = (pattern: string, hasMatch: boolean) => {
      if (pattern === "" || matchFunctions(recording, pattern).problem !== "") return;
      const matches = innermostMatches(recording, profile, pattern);
      for (let stack = 0; stack < matches.length; stack++) isWanted[stack] &= +((matches[stack] !== ROOT) === hasMatch);
    };
    for (const pattern of needed) keep(pattern, true);
    for (const pattern of ignored) keep(pattern, false);
    return isWanted;
  },
  MAX_KEPT,
);

/** How much of a stretch's weight lies in a range. The page's filters may have left gaps in it. */
function weightWithin(recording: Recording, thread: number, start: number, weight: number, range: Span): number {
  const { threads, scale } = recording.data;
  const windows = recording.windowsOf(threads[thread].input, thread);
  const clock = (time: number) => (windows ? windows.passedBefore(time) : time);
  const end = clock(start) + Math.floor(weight / scale);
  return (Math.min(end, clock(range[1])) - Math.max(clock(start), clock(range[0]))) * scale;
}

/** By stack. */
interface Weights {
  weights: Float64Array;
  counts: Float64Array;
}

/** Takes every sample for a moment. */
function weighMoments({ stacks: { first }, samples }: Profile, from: number, to: number): Weights {
  const { time } = samples;
  const { values: weight, mask: weightMask } = samples.weight;
  const { values: count, mask: countMask } = samples.count;
  const weights = new Float64Array(first.length - 1);
  const counts = new Float64Array(first.length - 1);
  for (let stack = 0, at = 0; stack < weights.length; stack++) {
    let weightSum = 0;
    let countSum = 0;
    for (const end = first[stack + 1]; at < end; at++) {
      // The times are in no order, so a branch here could not be predicted.
      const passes = +(time[at] >= from) & +(time[at] < to);
      weightSum += passes * weight[at & weightMask];
      countSum += passes * count[at & countMask];
    }
    weights[stack] = weightSum;
    counts[stack] = countSum;
  }
  return { weights, counts };
}

/** Of a stretch, only the part in the range counts. A range says nothing of an input that has no times. */
const weigh = memo((recording: Recording, profile: Profile, range: Span | null): Weights => {
  const { inputs, threads } = recording.data;
  const { stacks, samples } = profile;
  const all = weighMoments(profile, ...(range ?? ALL_TIME));
  const isTimeless = threads.map(({ input }) => inputs[input].times === null);
  if (!range || !(profile.traits & HAS_LENGTH || isTimeless.includes(true))) return all;
  for (const [stack, thread] of stacks.thread.entries()) {
    if (!isTimeless[thread] && !(stacks.traits[stack] & HAS_LENGTH)) continue;
    all.weights[stack] = 0;
    all.counts[stack] = 0;
    for (let at = stacks.first[stack]; at < stacks.first[stack + 1]; at++) {
      const whole = samples.weight.values[at & samples.weight.mask];
      const within = isTimeless[thread] ? whole : weightWithin(recording, thread, samples.time[at], whole, range);
      if (within <= 0 && !isTimeless[thread]) continue;
      all.weights[stack] += within;
      all.counts[stack] += samples.count.values[at & samples.count.mask];
    }
  }
  return all;
});

function gather(profile: Profile, { weights, counts }: Weights, isWanted: Uint8Array): Selection {
  const { node } = profile.stacks;
  const stacks = new Int32Array(node.length);
  const nodes = new Int32Array(node.length);
  const magnitude = new Float64Array(node.length + 1);
  const samples = new Float64Array(node.length + 1);
  let length = 0;
  for (let stack = 0; stack < node.length; stack++) {
    // A stack that is not kept is overwritten by the next.
    stacks[length] = stack;
    nodes[length] = node[stack];
    magnitude[length + 1] = magnitude[length] + weights[stack];
    samples[length + 1] = samples[length] + counts[stack];
    length += isWanted[stack] & +(counts[stack] > 0);
  }
  const totals = [magnitude.subarray(0, length + 1), samples.subarray(0, length + 1)] as const;
  return new Selection(profile, stacks.subarray(0, length), nodes.subarray(0, length), ...totals);
}

const selections = memo(gather, MAX_KEPT);

export function select(
  recording: Recording,
  profile: Profile,
  scope: Scope,
  events: number[],
  state: State,
): Selection {
  const eventOfThread = wantedEvents(recording, scope, events, state.withIdle);
  const isWanted = wantedStacks(recording, profile, eventOfThread, [...state.focus, state.root], state.ignore);
  return selections(profile, weigh(recording, profile, rangeOfSamples(recording, state.range)), isWanted);
}
