// Some stacks with their weights, in the tree's order. Those under a node lie side by side, so that their weight is the
// difference of two running totals.

import { IS_BASE, IS_NEGATIVE, type Profile, ROOT, WAITS } from "../data/profile";

/** By position in a selection, the sum of all before it. It has one more entry, the total. */
export type Running = Float64Array;
export type Measure = "weight" | "magnitude" | "waiting" | "base" | "samples";

/** Stacks in the tree's order, by their innermost nodes. */
export interface Leaves {
  profile: Profile;
  nodes: Int32Array;
}

export class Selection implements Leaves {
  private readonly known: Partial<Record<Measure, Running>>;
  private knownPositions?: Int32Array;

  constructor(
    readonly profile: Profile,
    readonly stacks: Int32Array,
    readonly nodes: Int32Array,
    magnitude: Running,
    samples: Running,
  ) {
    this.known = { magnitude, samples };
    if (!(profile.traits & IS_NEGATIVE)) this.known.weight = magnitude;
  }

  get length(): number {
    return this.stacks.length;
  }

  running(measure: Measure): Running {
    return (this.known[measure] ??= this.derive(measure));
  }

  total(measure: Measure): number {
    return this.running(measure)[this.length];
  }

  private derive(measure: Measure): Running {
    const { traits } = this.profile.stacks;
    if (measure === "base") return this.scaled("magnitude", (stack) => Number((traits[stack] & IS_BASE) !== 0));
    if (measure === "waiting") return this.scaled("weight", (stack) => traits[stack] & WAITS);
    return this.scaled("magnitude", (stack) => (traits[stack] & IS_NEGATIVE ? -1 : 1));
  }

  /** The running total of a measure, with each stack's part times a factor. */
  scaled(measure: Measure, factorOf: (stack: number) => number): Running {
    const { stacks } = this;
    const plain = this.running(measure);
    const running = new Float64Array(plain.length);
    for (let at = 0; at < stacks.length; at++) {
      running[at + 1] = running[at] + (plain[at + 1] - plain[at]) * factorOf(stacks[at]);
    }
    return running;
  }

  /** By stack of the profile, how many before it are selected. It has one more entry, the selection's length. */
  positions(): Int32Array {
    if (this.knownPositions) return this.knownPositions;
    const { stacks } = this;
    const positions = new Int32Array(this.profile.stacks.node.length + 1);
    for (let at = 0; at < stacks.length; at++) positions[stacks[at] + 1] = 1;
    for (let stack = 1; stack < positions.length; stack++) positions[stack] += positions[stack - 1];
    return (this.knownPositions = positions);
  }

  /** The weight of the stacks that have a node other than the root in `matches`. */
  weightMatched(matches: Int32Array): number {
    const { stacks } = this;
    const weight = this.running("weight");
    let sum = 0;
    for (let at = 0; at < stacks.length; at++) if (matches[stacks[at]] !== ROOT) sum += weight[at + 1] - weight[at];
    return sum;
  }

  /** The stacks at some of its positions. */
  pick(positions: Int32Array): Selection {
    const stacks = new Int32Array(positions.length);
    const nodes = new Int32Array(positions.length);
    const [magnitude, samples] = (["magnitude", "samples"] as const).map((measure) => {
      const all = this.running(measure);
      const picked = new Float64Array(positions.length + 1);
      for (let at = 0; at < positions.length; at++)
        picked[at + 1] = picked[at] + all[positions[at] + 1] - all[positions[at]];
      return picked;
    });
    for (let at = 0; at < positions.length; at++) {
      stacks[at] = this.stacks[positions[at]];
      nodes[at] = this.nodes[positions[at]];
    }
    return new Selection(this.profile, stacks, nodes, magnitude, samples);
  }

  /** Its positions, sorted by a name for each thread, and the parts of those that have one name. */
  split(names: string[]): { positions: Int32Array; parts: { thread: number; low: number; high: number }[] } {
    const { stacks } = this;
    const threads = this.profile.stacks.thread;
    const lastOfName = new Map(names.map((name, thread) => [name, thread]));
    const partOf = Int32Array.from(names, (name) => lastOfName.get(name) ?? 0);
    const next = new Int32Array(names.length);
    for (let at = 0; at < stacks.length; at++) next[partOf[threads[stacks[at]]]]++;
    const parts = [];
    for (let thread = 0, low = 0; thread < next.length; thread++) {
      const high = low + next[thread];
      if (high > low) parts.push({ thread, low, high });
      next[thread] = low;
      low = high;
    }
    const positions = new Int32Array(stacks.length);
    for (let at = 0; at < stacks.length; at++) positions[next[partOf[threads[stacks[at]]]]++] = at;
    return { positions, parts };
  }
}
