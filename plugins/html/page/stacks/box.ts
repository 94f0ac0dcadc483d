// A box of a flame graph, or a row of a call tree: the nodes of one label that have the same way from the root.

import type { Nodes } from "../data/profile";
import type { Label, Labels } from "./labels";
import type { Running } from "./selection";
import type { Visit } from "./walk";

/** A box stands for many nodes. Each part is three numbers: a node, and from where up to where its stacks are. */
export const PART = 3;

export class Box {
  readonly depth: number;
  /** How wide it is drawn. */
  readonly size: number;
  callees?: Box[];

  constructor(
    readonly label: Label,
    readonly caller: Box | undefined,
    readonly parts: Int32Array,
    sizes: Running,
  ) {
    this.depth = caller ? caller.depth + 1 : 0;
    this.size = this.sum(sizes);
  }

  /** Stops at the first part for which `visit` gives true, and says whether there was one. */
  visitParts(visit: (node: number, low: number, high: number) => boolean | void): boolean {
    const { parts } = this;
    for (let at = 0; at < parts.length; at += PART) if (visit(parts[at], parts[at + 1], parts[at + 2])) return true;
    return false;
  }

  sum(running: Running): number {
    let sum = 0;
    for (let at = 0; at < this.parts.length; at += PART) {
      sum += running[this.parts[at + 2]] - running[this.parts[at + 1]];
    }
    return sum;
  }

  /** What a link knows it by. */
  path(): string[] {
    const path = [];
    for (let box = this as Box; box.caller; box = box.caller) path.push(box.label.id);
    return path.reverse();
  }
}

/** Sorts parts by their labels. A box may have a part for each stack, so this is a counting sort on typed arrays. */
export class Sorter {
  private parts = new Int32Array(1024 * PART);
  private length = 0;
  /** By label, how many numbers its parts have. They are all 0 between two uses. */
  private readonly counts: Int32Array;
  private met: number[] = [];

  constructor(
    private readonly frameOfNode: Nodes["frame"],
    private readonly labels: Labels,
  ) {
    this.counts = new Int32Array(labels.all.length);
  }

  readonly add: Visit = (node, low, high) => {
    if (this.length === this.parts.length) {
      const grown = new Int32Array(4 * this.length);
      grown.set(this.parts);
      this.parts = grown;
    }
    const { parts, length } = this;
    const label = this.labels.ofFrame[this.frameOfNode[node]];
    if (this.counts[label] === 0) this.met.push(label);
    this.counts[label] += PART;
    parts[length] = node;
    parts[length + 1] = low;
    parts[length + 2] = high;
    this.length += PART;
  };

  /** Gives each label with its parts, and is then empty. */
  finish(): [Label, Int32Array][] {
    const { parts, counts, met, labels, frameOfNode } = this;
    const sorted = new Int32Array(this.length);
    let start = 0;
    const result = met.map((label): [Label, Int32Array] => {
      const own = sorted.subarray(start, start + counts[label]);
      counts[label] = start;
      start += own.length;
      return [labels.all[label], own];
    });
    for (let at = 0; at < sorted.length; at += PART) {
      const label = labels.ofFrame[frameOfNode[parts[at]]];
      const to = counts[label];
      sorted[to] = parts[at];
      sorted[to + 1] = parts[at + 1];
      sorted[to + 2] = parts[at + 2];
      counts[label] += PART;
    }
    for (const label of met) counts[label] = 0;
    this.met = [];
    this.length = 0;
    return result;
  }
}
