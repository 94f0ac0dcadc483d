// Walking the tree together with a selection. Each visit gets the positions of the stacks that it is about.

import { ROOT } from "../data/profile";
import { lowerBound } from "../sorted";
import type { Labels } from "./labels";
import type { Leaves, Running } from "./selection";
import { type Shown, shownNode } from "./shape";

/** The stacks from position `low` up to `high` go through `node`. */
export type Visit = (node: number, low: number, high: number) => void;

/**
 * Shares out the stacks under a node among its nearest descendants that `stopsAt`. Those that end before they reach any
 * are visited with the node itself.
 */
export function visitCallees(
  { profile, nodes: leaves }: Leaves,
  node: number,
  low: number,
  high: number,
  stopsAt: (node: number) => boolean,
  visit: Visit,
): void {
  const { end } = profile.nodes;
  const lastLeaf = leaves[high - 1];
  for (let next = node + 1; low < high; next = end[next]) {
    while (next <= lastLeaf && !stopsAt(next)) next++;
    if (next > lastLeaf) return visit(node, low, high);
    const first = lowerBound(leaves, next, low, high);
    if (low < first) visit(node, low, first);
    low = lowerBound(leaves, end[next], first, high);
    if (first < low) visit(next, first, low);
  }
}

/** Visits each node that has one of some frames, and any stacks. */
export function visitFrames({ profile, nodes: leaves }: Leaves, isWanted: Uint8Array, visit: Visit): void {
  const { frame, end } = profile.nodes;
  const nextWanted = (node: number) => {
    while (node < frame.length && isWanted[frame[node]] === 0) node++;
    return node;
  };
  for (let node = nextWanted(1), low = 0; node < frame.length; node = nextWanted(node + 1)) {
    low = lowerBound(leaves, node, low);
    const high = lowerBound(leaves, end[node], low);
    if (low < high) visit(node, low, high);
  }
}

/** By label. */
export interface Sums {
  sums: Float64Array;
  /** Not 0 if it has any stacks. */
  hits: Int32Array;
}

/** Gives each stack's part of a running total to its innermost frame. */
export function ownSums({ profile, nodes: leaves }: Leaves, shown: Shown, labels: Labels, running: Running): Sums {
  const sums = new Float64Array(labels.all.length);
  const hits = new Int32Array(labels.all.length);
  for (let at = 0; at < leaves.length; at++) {
    const label = labels.ofFrame[profile.nodes.frame[shownNode(shown, leaves[at])]];
    sums[label] += running[at + 1] - running[at];
    hits[label] = 1;
  }
  return { sums, hits };
}

/**
 * Gives it to all of its frames. Recursion counts once.
 *
 * Most nodes have the stacks of the one before, so those are looked up once for each such run. On the benchmark's
 * 3.8 million nodes, that takes a third of the time.
 */
export function totalSums({ profile, nodes: leaves }: Leaves, shown: Shown, labels: Labels, running: Running): Sums {
  const { frame, end } = profile.nodes;
  const { ofFrame } = labels;
  const sums = new Float64Array(labels.all.length);
  const chargedUntil = new Int32Array(labels.all.length);
  const chargeRun = (first: number, leaf: number, weight: number) => {
    const runEnd = end[first];
    let node = first;
    for (; node <= leaf && end[node] === runEnd; node++) {
      const label = ofFrame[frame[node]];
      const until = chargedUntil[label];
      const counts = +(node >= until) & +(shown === undefined || shown[node] === node);
      chargedUntil[label] = until + counts * (runEnd - until);
      sums[label] += counts * weight;
    }
    return node;
  };
  for (let node = 1, low = 0; low < leaves.length; ) {
    const leaf = leaves[low];
    if (leaf < node) {
      if (shownNode(shown, leaf) === ROOT) {
        sums[labels.hidden] += running[low + 1] - running[low];
        chargedUntil[labels.hidden] = 1;
      }
      low++;
    } else if (end[node] <= leaf) {
      node = end[node];
    } else {
      node = chargeRun(node, leaf, running[lowerBound(leaves, end[node], low + 1)] - running[low]);
    }
  }
  return { sums, hits: chargedUntil };
}
