// Walking the tree together with a selection. Each visit gets the positions of the stacks that it is about.

import { ROOT } from "../data/profile";
import { lowerBound } from "../sorted";
import type { Labels } from "./labels";
import type { Selection } from "./selection";
import { type Shown, shownNode } from "./shape";

/** The stacks from position `low` up to `high` go through `node`. */
export type Visit = (node: number, low: number, high: number) => void;

/**
 * Shares out the stacks under a node among its nearest descendants that `stopsAt`. Those that end before they reach any
 * are visited with the node itself.
 */
export function visitCallees(
  { profile, nodes: leaves }: Selection,
  node: number,
  low: number,
  high: number,
  stopsAt: (node: number) => boolean,
  visit: Visit,
): void {
  const { end } = profile.nodes;
  for (let next = node + 1; low < high; ) {
    const first = low;
    if (leaves[low] < next) {
      low = lowerBound(leaves, next, low, high);
      visit(node, first, low);
    } else if (end[next] <= leaves[low]) {
      next = end[next];
    } else if (stopsAt(next)) {
      low = lowerBound(leaves, end[next], low, high);
      visit(next, first, low);
      next = end[next];
    } else {
      next++;
    }
  }
}

/** Visits each node that has one of some frames, and any stacks. */
export function visitFrames({ profile, nodes: leaves }: Selection, isWanted: Uint8Array, visit: Visit): void {
  const { frame, end } = profile.nodes;
  for (let node = 1, low = 0; node < frame.length; node++) {
    if (!isWanted[frame[node]]) continue;
    low = lowerBound(leaves, node, low);
    if (leaves[low] < end[node]) visit(node, low, lowerBound(leaves, end[node], low));
  }
}

/** The stacks from position `low` up to `high` count for `label`. */
export type Charge = (label: number, low: number, high: number) => void;

/** Charges each stack to its innermost frame. */
export function chargeOwn({ profile, nodes: leaves }: Selection, shown: Shown, labels: Labels, charge: Charge): void {
  for (let at = 0; at < leaves.length; at++) {
    const node = shownNode(shown, leaves[at]);
    charge(node === ROOT ? labels.hidden : labels.ofFrame[profile.nodes.frame[node]], at, at + 1);
  }
}

/** Charges each stack to all of its frames. Recursion counts once. */
export function chargeTotal({ profile, nodes: leaves }: Selection, shown: Shown, labels: Labels, charge: Charge): void {
  const { frame, end } = profile.nodes;
  const chargedUntil = new Int32Array(labels.all.length);
  let low = 0;
  let high = 0;
  let endOfHigh = 0;
  for (let node = 1; node < frame.length; node++) {
    while (low < leaves.length && leaves[low] < node) low++;
    if (low === leaves.length) break;
    if (leaves[low] >= end[node]) {
      node = end[node] - 1;
      continue;
    }
    const label = labels.ofFrame[frame[node]];
    if (node < chargedUntil[label] || shownNode(shown, node) !== node) continue;
    // Most nodes are the only child of the one before.
    if (end[node] !== endOfHigh) high = lowerBound(leaves, end[node], low);
    endOfHigh = end[node];
    chargedUntil[label] = end[node];
    charge(label, low, high);
  }
  for (let at = 0; at < leaves.length; at++) {
    if (shownNode(shown, leaves[at]) === ROOT) charge(labels.hidden, at, at + 1);
  }
}
