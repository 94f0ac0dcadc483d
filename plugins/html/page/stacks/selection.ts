// The stacks that are selected, in the tree's order. Those under a node lie side by side, so that their weight is the
// difference of two running totals.

import { HAS_LENGTH, IS_BASE, IS_NEGATIVE, type Profile, ROOT, WAITS } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Span } from "../data/types";
import { memo } from "../memo";
import { matchFunctions } from "../patterns";
import type { Scope } from "../scope";
import type { State } from "../state";
import { nearestMatches } from "./shape";

/** By stack. */
interface Weights {
  magnitude: Float64Array;
  samples: Float64Array;
}

/** By position in a selection, the sum of all before it. It has one more entry, the total. */
export type Running = Float64Array;
export type Measure = "weight" | "magnitude" | "waiting" | "base" | "samples";

/** A range as far as the samples' times can tell it. */
export function rangeOfSamples({ data }: Recording, range: Span | null): Span | null {
  return range && [Math.floor(range[0] / data.tick) * data.tick, Math.ceil(range[1] / data.tick) * data.tick];
}

/** How much of a stretch lies in a range. Filters may have left gaps in it. */
function lengthWithin(recording: Recording, thread: number, start: number, length: number, range: Span): number {
  const windows = recording.windowsOf(recording.data.threads[thread].input, thread);
  const clock = (time: number) => (windows ? windows.passedBefore(time) : time);
  return Math.min(clock(start) + length, clock(range[1])) - Math.max(clock(start), clock(range[0]));
}

const weigh = memo((recording: Recording, { samples, stacks }: Profile, range: Span | null): Weights => {
  const { inputs, threads, scale } = recording.data;
  const from = range?.[0] ?? -Infinity;
  const to = range?.[1] ?? Infinity;
  const isTimeless = threads.map((thread) => inputs[thread.input].times === null);
  const needsLook = range !== null && (isTimeless.includes(true) || stacks.traits.some((bits) => bits & HAS_LENGTH));
  const weights = { magnitude: new Float64Array(stacks.node.length), samples: new Float64Array(stacks.node.length) };
  for (let at = 0; at < samples.stack.length; at++) {
    const stack = samples.stack[at];
    const time = samples.time[at];
    let weight = samples.weight[at];
    if (needsLook && stacks.traits[stack] & HAS_LENGTH) {
      const length = lengthWithin(recording, stacks.thread[stack], time, Math.floor(weight / scale), [from, to]);
      if (length <= 0) continue;
      weight = length * scale;
    } else if ((time < from || time >= to) && !(needsLook && isTimeless[stacks.thread[stack]])) {
      continue;
    }
    weights.magnitude[stack] += weight;
    weights.samples[stack] += samples.count[at];
  }
  return weights;
});

export class Selection {
  /** The innermost node of each stack. */
  readonly nodes: Int32Array;
  private readonly known = new Map<Measure, Running>();

  constructor(
    readonly profile: Profile,
    readonly stacks: Int32Array,
    private readonly weights: Weights,
  ) {
    this.nodes = new Int32Array(stacks.length);
    for (let at = 0; at < stacks.length; at++) this.nodes[at] = profile.stacks.node[stacks[at]];
  }

  get length(): number {
    return this.stacks.length;
  }

  /** The same weights, of other stacks or in another order. */
  of(stacks: Int32Array): Selection {
    return new Selection(this.profile, stacks, this.weights);
  }

  /** The running total of the stacks' magnitudes, each times a factor. */
  scaled(factorOf: (stack: number) => number): Running {
    const running = new Float64Array(this.length + 1);
    for (let at = 0; at < this.length; at++) {
      running[at + 1] = running[at] + this.weights.magnitude[this.stacks[at]] * factorOf(this.stacks[at]);
    }
    return running;
  }

  /** The same of their weights with their signs, by a factor for each thread. */
  scaledWeights(factors: number[]): Running {
    const { thread, traits } = this.profile.stacks;
    return this.scaled((stack) => (traits[stack] & IS_NEGATIVE ? -1 : 1) * factors[thread[stack]]);
  }

  /** The weight of the stacks that have a node other than the root in `nearest`. */
  weightMatched(nearest: Int32Array): number {
    const weight = this.running("weight");
    let sum = 0;
    for (let at = 0; at < this.length; at++) if (nearest[this.nodes[at]] !== ROOT) sum += weight[at + 1] - weight[at];
    return sum;
  }

  running(measure: Measure): Running {
    let running = this.known.get(measure);
    if (!running) {
      running = this.sumUp(measure);
      this.known.set(measure, running);
    }
    return running;
  }

  total(measure: Measure): number {
    return this.running(measure)[this.length];
  }

  private sumUp(measure: Measure): Running {
    const values = measure === "samples" ? this.weights.samples : this.weights.magnitude;
    const needed = measure === "waiting" ? WAITS : measure === "base" ? IS_BASE : 0;
    const negated = measure === "weight" || measure === "waiting" ? IS_NEGATIVE : 0;
    const { traits } = this.profile.stacks;
    const running = new Float64Array(this.length + 1);
    for (let at = 0, sum = 0; at < this.length; at++) {
      const stack = this.stacks[at];
      if ((traits[stack] & needed) === needed) sum += traits[stack] & negated ? -values[stack] : values[stack];
      running[at + 1] = sum;
    }
    return running;
  }

  /** Its parts, by a number for each thread. Each keeps the tree's order. */
  split(partOfThread: number[]): Map<number, Int32Array> {
    const lists = new Map<number, number[]>();
    for (const stack of this.stacks) {
      const part = partOfThread[this.profile.stacks.thread[stack]];
      const list = lists.get(part);
      if (list) list.push(stack);
      else lists.set(part, [stack]);
    }
    return new Map(Array.from(lists, ([part, list]) => [part, new Int32Array(list)]));
  }
}

/** By thread, the event whose samples are wanted, or -1. `events` has one for each side of a comparison. */
function wantedEvents(recording: Recording, scope: Scope, events: number[], withIdle: boolean): Int32Array {
  return Int32Array.from(recording.data.threads, (thread, index) => {
    const event = events.length === 1 ? events[0] : (events[thread.side ?? -1] ?? -1);
    const isAside = thread.isIdle && recording.data.events[event]?.hasWaits && !withIdle && scope.thread === undefined;
    return scope.hasThread(index) && !isAside ? event : -1;
  });
}

/** As on the command line, these see the frames that are hidden too. A pattern that is not valid does nothing. */
function stackFilter(recording: Recording, profile: Profile, focus: string[], ignore: string[]) {
  const nearestOf = (patterns: string[]) =>
    patterns
      .filter((pattern) => pattern !== "" && matchFunctions(recording, pattern).problem === "")
      .map((pattern) => nearestMatches(recording, profile, pattern));
  const focused = nearestOf(focus);
  const ignored = nearestOf(ignore);
  return (node: number) => {
    for (const nearest of focused) if (nearest[node] === ROOT) return false;
    for (const nearest of ignored) if (nearest[node] !== ROOT) return false;
    return true;
  };
}

type Choices = Pick<State, "range" | "withIdle" | "focus" | "root" | "ignore">;

const selections = memo((recording: Recording, profile: Profile, scope: Scope, events: number[], choices: string) => {
  const { range, withIdle, focus, root, ignore }: Choices = JSON.parse(choices);
  const weights = weigh(recording, profile, rangeOfSamples(recording, range));
  const wanted = wantedEvents(recording, scope, events, withIdle);
  const passes = stackFilter(recording, profile, [focus, root], ignore);
  const { node, thread, event } = profile.stacks;
  const stacks = new Int32Array(node.length);
  let count = 0;
  for (let stack = 0; stack < node.length; stack++) {
    const isWanted = weights.samples[stack] > 0 && wanted[thread[stack]] === event[stack];
    if (isWanted && passes(node[stack])) stacks[count++] = stack;
  }
  return new Selection(profile, stacks.subarray(0, count), weights);
}, 3);

export function select(recording: Recording, profile: Profile, scope: Scope, events: number[], state: Choices) {
  const { range, withIdle, focus, root, ignore } = state;
  return selections(recording, profile, scope, events, JSON.stringify({ range, withIdle, focus, root, ignore }));
}
