// Sharing out a running total of a selection among the labels of its frames.

import { type Profile, ROOT } from "../data/profile";
import { memo } from "../memo";
import type { Labels } from "./labels";
import type { Running, Selection } from "./selection";
import { type Shown, shownNode } from "./shape";

/** By label. */
export interface Sums {
  sums: Float64Array;
  /** Not 0 if it has any stacks. */
  hits: Uint8Array;
}

/** A chain is three numbers: from where up to where its stacks are in the profile, and where its labels end. */
const CHAIN = 3;

/**
 * The tree as chains of nodes that have the same stacks, with the labels of those that count: a node that is shown,
 * under none of its own label. They serve every selection. On the benchmark's four million nodes they take 50 ms to
 * make, and then a sum takes 20 ms, where walking the tree takes 45.
 */
const chainsOf = memo(({ nodes, stacks }: Profile, shown: Shown, { all, ofFrame }: Labels) => {
  const { frame, end, firstStack } = nodes;
  const labels = all.length <= 0xffff ? new Uint16Array(frame.length) : new Int32Array(frame.length);
  // Each ends at a stack or at a fork, and there are fewer forks than stacks.
  const chains = new Int32Array(2 * stacks.node.length * CHAIN);
  const coveredUntil = new Int32Array(all.length);
  let length = 0;
  const addChain = (first: number) => {
    const branchEnd = end[first];
    const nextLeaf = stacks.node[firstStack[first]];
    let labelCount = length === 0 ? 0 : chains[length - 1];
    let node = first;
    for (; node <= nextLeaf && end[node] === branchEnd; node++) {
      const label = ofFrame[frame[node]];
      if (node < coveredUntil[label] || shownNode(shown, node) !== node) continue;
      coveredUntil[label] = branchEnd;
      labels[labelCount++] = label;
    }
    chains[length] = firstStack[first];
    chains[length + 1] = firstStack[branchEnd];
    chains[length + 2] = labelCount;
    length += CHAIN;
    return node;
  };
  for (let node = 1; node < frame.length; ) node = addChain(node);
  return { labels, chains: chains.subarray(0, length) };
});

/** Gives each stack's part to its innermost frame. */
export function ownSums({ profile, nodes: leaves }: Selection, shown: Shown, labels: Labels, running: Running): Sums {
  const { frame } = profile.nodes;
  const { ofFrame } = labels;
  const sums = new Float64Array(labels.all.length);
  const hits = new Uint8Array(labels.all.length);
  for (let at = 0; at < leaves.length; at++) {
    const label = ofFrame[frame[shownNode(shown, leaves[at])]];
    sums[label] += running[at + 1] - running[at];
    hits[label] = 1;
  }
  return { sums, hits };
}

function addEmptyStacks(leaves: Int32Array, shown: Shown, label: number, running: Running, { sums, hits }: Sums): void {
  // Unless frames are lost, those are the first.
  for (let at = 0; at < leaves.length && (shown || leaves[at] === ROOT); at++) {
    if (shownNode(shown, leaves[at]) !== ROOT) continue;
    sums[label] += running[at + 1] - running[at];
    hits[label] = 1;
  }
}

/** Gives it to all of its frames. Recursion counts once. */
export function totalSums(selection: Selection, shown: Shown, labels: Labels, running: Running): Sums {
  const { labels: chainLabels, chains } = chainsOf(selection.profile, shown, labels);
  const positions = selection.positions();
  const sums = new Float64Array(labels.all.length);
  const hits = new Uint8Array(labels.all.length);
  addEmptyStacks(selection.nodes, shown, labels.hidden, running, { sums, hits });
  for (let chain = 0, at = 0; chain < chains.length; chain += CHAIN) {
    const low = positions[chains[chain]];
    const high = positions[chains[chain + 1]];
    const labelsEnd = chains[chain + 2];
    const part = running[high] - running[low];
    if (low === high) at = labelsEnd;
    for (; at < labelsEnd; at++) {
      const label = chainLabels[at];
      sums[label] += part;
      hits[label] = 1;
    }
  }
  return { sums, hits };
}
