// Walking the tree together with a selection. Each visit gets the positions of the stacks that it is about.

import type { Profile } from "../data/profile";
import { lowerBound } from "../sorted";
import type { Leaves } from "./selection";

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

/** Visits each node that has one of some frames, with its positions among all of the profile's stacks. */
export function visitFrames({ nodes: { frame, end, firstStack } }: Profile, isWanted: Uint8Array, visit: Visit): void {
  const nextWanted = (node: number) => {
    while (node < frame.length && isWanted[frame[node]] === 0) node++;
    return node;
  };
  for (let node = nextWanted(1); node < frame.length; node = nextWanted(node + 1)) {
    visit(node, firstStack[node], firstStack[end[node]]);
  }
}
