// One function's weight by caller, by callee, by source line and by instruction, as `report` and `annotate` count it.

import { ROOT } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Listing } from "../data/types";
import { memo } from "../memo";
import type { Running, Selection } from "./selection";
import { type Shape, shownNode } from "./shape";
import { type Visit, visitCallees, visitFrames } from "./walk";

export interface Cost {
  own: number;
  total: number;
}

/** Stacks, each of which counts once however often it is added. */
class Tally {
  own = 0;
  /** Positions from and to, by turns. */
  private readonly ranges: number[] = [];
  private isSorted = true;

  add(low: number, high: number): void {
    const { ranges } = this;
    const last = ranges.length - 2;
    if (last >= 0 && low < ranges[last]) this.isSorted = false;
    if (last >= 0 && low >= ranges[last] && low <= ranges[last + 1])
      ranges[last + 1] = Math.max(high, ranges[last + 1]);
    else ranges.push(low, high);
  }

  cost(running: Running): Cost {
    const { ranges } = this;
    const order = Array.from({ length: ranges.length / 2 }, (_, at) => 2 * at);
    if (!this.isSorted) order.sort((a, b) => ranges[a] - ranges[b]);
    let total = 0;
    let counted = 0;
    for (const at of order) {
      const low = Math.max(ranges[at], counted);
      counted = Math.max(ranges[at + 1], counted);
      total += running[counted] - running[low];
    }
    return { own: this.own, total };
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

  costs(running: Running): Map<Key, Cost> {
    return new Map(Array.from(this.all, ([key, tally]) => [key, tally.cost(running)]));
  }
}

/** Where a function stands in the stacks. */
class Occurrences {
  constructor(
    readonly selection: Selection,
    readonly shape: Shape,
    readonly routine: number,
  ) {}

  frameOf(node: number) {
    const { frames, nodes } = this.selection.profile;
    return frames[nodes.frame[node]];
  }

  readonly isShown = (node: number) => shownNode(this.shape.shown, node) === node;

  /** Whether it is a call of the function by itself that has merged with its caller. */
  isRepeat(node: number): boolean {
    const host = shownNode(this.shape.shown, node);
    const isHidden = this.shape.isHidden[this.selection.profile.nodes.frame[node]];
    if (host === node || host === ROOT || isHidden || this.shape.isCollapsed(host)) return false;
    return this.frameOf(node).routine === this.routine && this.frameOf(host).routine === this.routine;
  }

  readonly isShownOrRepeat = (node: number) => this.isShown(node) || this.isRepeat(node);

  visit(visit: Visit): void {
    const isWanted = Uint8Array.from(this.selection.profile.frames, (frame) => Number(frame.routine === this.routine));
    visitFrames(this.selection, isWanted, (node, low, high) => {
      if (this.isShownOrRepeat(node)) visit(node, low, high);
    });
  }

  /** Visits what follows a node in its stacks. Of frames that have merged, only the innermost has a line. */
  visitNext(node: number, low: number, high: number, visit: Visit): void {
    visitCallees(this.selection, node, low, high, this.isShownOrRepeat, (next, from, to) => {
      if (next === node || this.isShown(next)) visit(next, from, to);
    });
  }
}

export interface FunctionCosts {
  whole: Cost;
  /** By function. */
  callers: Map<number, Cost>;
  callees: Map<number, Cost>;
  /** By `FILE:LINE`. */
  lines: Map<string, Cost>;
}

export const functionCosts = memo((recording: Recording, selection: Selection, shape: Shape, routine: number) => {
  const { frames, nodes } = selection.profile;
  const weight = selection.running("weight");
  const found = new Occurrences(selection, shape, routine);
  const whole = new Tally();
  const callers = new Tallies<number>();
  const callees = new Tallies<number>();
  const lines = new Tallies<string>();
  const lineOfFrame: Tally[] = [];
  found.visit((node, low, high) => {
    const frame = nodes.frame[node];
    const line = (lineOfFrame[frame] ??= lines.of(`${recording.data.files[frames[frame].file]}:${frames[frame].line}`));
    const caller = shownNode(shape.shown, nodes.parent[node]);
    whole.add(low, high);
    if (caller !== ROOT && found.isShown(node)) callers.of(found.frameOf(caller).routine).add(low, high);
    found.visitNext(node, low, high, (next, from, to) => {
      line.add(from, to);
      if (next !== node) return callees.of(found.frameOf(next).routine).add(from, to);
      line.own += weight[to] - weight[from];
      whole.own += weight[to] - weight[from];
    });
  });
  return {
    whole: whole.cost(weight),
    callers: callers.costs(weight),
    callees: callees.costs(weight),
    lines: lines.costs(weight),
  } satisfies FunctionCosts;
});

/** By an address within the instruction. Its own weight includes that of what was inlined there. */
function addressCosts({ data }: Recording, found: Occurrences): Map<number, Cost> {
  const { selection } = found;
  const { parent } = selection.profile.nodes;
  const weight = selection.running("weight");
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
  found.visit((node, low, high) => {
    const { address } = found.frameOf(node);
    const chargeEnd = (from: number, to: number) => {
      addresses.of(address).add(from, to);
      addresses.of(address).own += weight[to] - weight[from];
    };
    // Code that the kernel interrupted has its own address, and not one to return to.
    const chargeCall: Visit = (callee, from, to) =>
      addresses.of(address - Number(inKernel(callee) === inKernel(node))).add(from, to);
    found.visitNext(node, low, high, (next, from, to) => {
      if (next === node) return chargeEnd(from, to);
      if (isCalled(next)) return chargeCall(next, from, to);
      visitCallees(selection, next, from, to, isShownCall, (callee, first, last) =>
        callee === next ? chargeEnd(first, last) : chargeCall(callee, first, last),
      );
    });
  });
  return addresses.costs(weight);
}

/** One for each of a listing's instructions. */
export const instructionCosts = memo(
  (recording: Recording, selection: Selection, shape: Shape, routine: number, listing: Listing): Cost[] => {
    const addresses = addressCosts(recording, new Occurrences(selection, shape, routine));
    return listing.instructions.map(([hexAddress, size]) => {
      const start = parseInt(hexAddress.slice(-8), 16);
      const sum = { own: 0, total: 0 };
      for (let address = start; address < start + size; address++) {
        sum.own += addresses.get(address)?.own ?? 0;
        sum.total += addresses.get(address)?.total ?? 0;
      }
      return sum;
    });
  },
);
