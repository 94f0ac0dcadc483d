// One function's weight by caller, by callee, by source line and by instruction, as `report` and `annotate` count it.

import { type Frame, type Profile, ROOT } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Listing } from "../data/types";
import { memo } from "../memo";
import type { Leaves, Selection } from "./selection";
import { type Shape, shownNode } from "./shape";
import { type Visit, visitCallees, visitFrames } from "./walk";

export interface Cost {
  own: number;
  total: number;
}

/** Positions among all of the profile's stacks. Each counts once, however often it is added. */
class Ranges {
  /** From and to, by turns. */
  private edges: number[] = [];
  private isSorted = true;

  add(low: number, high: number): void {
    const { edges } = this;
    const last = edges.length - 2;
    if (last >= 0 && low < edges[last]) this.isSorted = false;
    if (last >= 0 && low >= edges[last] && low <= edges[last + 1]) edges[last + 1] = Math.max(high, edges[last + 1]);
    else edges.push(low, high);
  }

  copy(): Ranges {
    return Object.assign(new Ranges(), { edges: [...this.edges], isSorted: this.isSorted });
  }

  private sort(): void {
    const { edges } = this;
    const order = Array.from({ length: edges.length / 2 }, (_, at) => 2 * at).sort((a, b) => edges[a] - edges[b]);
    this.edges = [];
    this.isSorted = true;
    for (const at of order) this.add(edges[at], edges[at + 1]);
  }

  /** The weight that a selection has of them. */
  weightIn(selection: Selection): number {
    if (!this.isSorted) this.sort();
    const { edges } = this;
    const running = selection.running("weight");
    const positions = selection.positions();
    let sum = 0;
    for (let at = 0; at < edges.length; at += 2)
      sum += running[positions[edges[at + 1]]] - running[positions[edges[at]]];
    return sum;
  }
}

/** The stacks of a line or a call. They stay the same as the selection changes. */
class Tally {
  private readonly own = new Ranges();
  /** None while it has only its own. */
  private total?: Ranges;

  addOwn(low: number, high: number): void {
    this.own.add(low, high);
    this.total?.add(low, high);
  }

  addToTotal(low: number, high: number): void {
    (this.total ??= this.own.copy()).add(low, high);
  }

  cost(selection: Selection): Cost {
    const own = this.own.weightIn(selection);
    return { own, total: this.total?.weightIn(selection) ?? own };
  }
}

class Tallies<Key> {
  private readonly all = new Map<Key, Tally>();

  of(key: Key): Tally {
    let tally = this.all.get(key);
    if (!tally) {
      tally = new Tally();
      this.all.set(key, tally);
    }
    return tally;
  }

  /** Those that have any weight. */
  costs(selection: Selection): Map<Key, Cost> {
    const costs = Array.from(this.all, ([key, tally]) => [key, tally.cost(selection)] as const);
    return new Map(costs.filter(([, { own, total }]) => own !== 0 || total !== 0));
  }
}

/** Where a function stands in all of the profile's stacks. */
class Occurrences {
  readonly leaves: Leaves;

  constructor(
    private readonly profile: Profile,
    private readonly shape: Shape,
    private readonly routine: number,
  ) {
    this.leaves = { profile, nodes: profile.stacks.node };
  }

  frameOf(node: number): Frame {
    return this.profile.frames[this.profile.nodes.frame[node]];
  }

  isShown(node: number): boolean {
    return shownNode(this.shape.shown, node) === node;
  }

  /** Whether it is a call of the function by itself that has merged with its caller. */
  private isRepeat(node: number): boolean {
    const host = shownNode(this.shape.shown, node);
    if (this.frameOf(node).routine !== this.routine || host === ROOT || this.shape.isCollapsed(host)) return false;
    return this.frameOf(host).routine === this.routine;
  }

  readonly isShownOrRepeat = (node: number) => this.isShown(node) || this.isRepeat(node);

  /**
   * Visits each of its nodes, and then what follows that in its stacks: a callee, or the node itself where they end. Of
   * frames that have merged, only the innermost has a line.
   */
  visit(visitNode: Visit, visitNext: (node: number, next: number, low: number, high: number) => void): void {
    const isWanted = Uint8Array.from(this.profile.frames, (frame) => Number(frame.routine === this.routine));
    let current = ROOT;
    const visitCallee: Visit = (next, low, high) => {
      if (next === current || this.isShown(next)) visitNext(current, next, low, high);
    };
    visitFrames(this.profile, isWanted, (node, low, high) => {
      if (!this.isShownOrRepeat(node)) return;
      current = node;
      visitNode(node, low, high);
      if (this.profile.nodes.end[node] === node + 1) visitNext(node, node, low, high);
      else visitCallees(this.leaves, node, low, high, this.isShownOrRepeat, visitCallee);
    });
  }
}

const talliesOf = memo(({ data }: Recording, profile: Profile, shape: Shape, routine: number) => {
  const { frames, nodes } = profile;
  const found = new Occurrences(profile, shape, routine);
  const whole = new Ranges();
  const callers = new Tallies<number>();
  const callees = new Tallies<number>();
  const lines = new Tallies<string>();
  /** Finds the tally of a node's frame only once. */
  const byFrame = (find: (frame: Frame) => Tally) => {
    const known = new Array<Tally | undefined>(frames.length).fill(undefined);
    return (node: number) => (known[nodes.frame[node]] ??= find(found.frameOf(node)));
  };
  const callerOf = byFrame((frame) => callers.of(frame.routine));
  const calleeOf = byFrame((frame) => callees.of(frame.routine));
  const lineOf = byFrame((frame) => lines.of(`${data.files[frame.file]}:${frame.line}`));
  found.visit(
    (node, low, high) => {
      const caller = shownNode(shape.shown, nodes.parent[node]);
      whole.add(low, high);
      if (caller !== ROOT && found.isShown(node)) callerOf(caller).addToTotal(low, high);
    },
    (node, next, low, high) => {
      if (next === node) {
        lineOf(node).addOwn(low, high);
      } else {
        lineOf(node).addToTotal(low, high);
        calleeOf(next).addToTotal(low, high);
      }
    },
  );
  return { whole, callers, callees, lines };
});

/** Callers and callees go by function, and lines by `FILE:LINE`. */
export const functionCosts = memo((recording: Recording, selection: Selection, shape: Shape, routine: number) => {
  const { whole, callers, callees, lines } = talliesOf(recording, selection.profile, shape, routine);
  const ofLines = lines.costs(selection);
  const own = [...ofLines.values()].reduce((sum, cost) => sum + cost.own, 0);
  return {
    whole: { own, total: whole.weightIn(selection) },
    callers: callers.costs(selection),
    callees: callees.costs(selection),
    lines: ofLines,
  };
});

/** By an address within the instruction. Its own weight includes that of what was inlined there. */
const addressTallies = memo(({ data }: Recording, profile: Profile, shape: Shape, routine: number) => {
  const { parent } = profile.nodes;
  const found = new Occurrences(profile, shape, routine);
  const inKernel = (node: number) => data.modules[data.functions[found.frameOf(node).routine].module].kind === "kernel";
  // What was inlined into a hidden function was not inlined into the one that now stands before it.
  const isCalled = (node: number) => {
    for (let at = node; found.frameOf(at).isInlined; at = parent[at]) {
      if (parent[at] === ROOT || found.isShownOrRepeat(parent[at])) return false;
    }
    return true;
  };
  const isShownCall = (node: number) => found.isShown(node) && isCalled(node);
  const addresses = new Tallies<number>();
  const charge = (node: number, callee: number | undefined, low: number, high: number) => {
    const { address } = found.frameOf(node);
    if (callee === undefined) addresses.of(address).addOwn(low, high);
    // Code that the kernel interrupted has its own address, and not one to return to.
    else addresses.of(address - Number(inKernel(callee) === inKernel(node))).addToTotal(low, high);
  };
  found.visit(
    () => {},
    (node, next, low, high) => {
      if (next === node) return charge(node, undefined, low, high);
      if (isCalled(next)) return charge(node, next, low, high);
      visitCallees(found.leaves, next, low, high, isShownCall, (callee, from, to) =>
        charge(node, callee === next ? undefined : callee, from, to),
      );
    },
  );
  return addresses;
});

/** One for each of a listing's instructions. */
export function instructionCosts(
  recording: Recording,
  selection: Selection,
  shape: Shape,
  routine: number,
  listing: Listing,
): Cost[] {
  const addresses = addressTallies(recording, selection.profile, shape, routine).costs(selection);
  return listing.instructions.map(([hexAddress, size]) => {
    const start = parseInt(hexAddress.slice(-8), 16);
    const sum = { own: 0, total: 0 };
    for (let address = start; address < start + size; address++) {
      sum.own += addresses.get(address)?.own ?? 0;
      sum.total += addresses.get(address)?.total ?? 0;
    }
    return sum;
  });
}
