// The tree of calls, top-down or bottom-up. A box's callees are worked out when they are first asked for.

import { ROOT } from "../data/profile";
import { processName, type Recording } from "../data/recording";
import { memo } from "../memo";
import { Box, PART, Sorter } from "./box";
import { groupLabel, type Labels } from "./labels";
import type { Running, Selection } from "./selection";
import { type Shown, shownNode } from "./shape";
import { type Visit, visitCallees } from "./walk";

/** How many names of a link, or boxes of the tree, are passed over to find the next that fits. */
const MAX_SKIPPED = 32;

export interface TreeOptions {
  /** `process` and `thread` put those under the root. */
  group: string;
  isInverted: boolean;
  /** By thread, what its weights count for in a box's size. */
  sizeFactors?: number[];
}

export class Tree {
  readonly root: Box;
  /** With groups, that of one group after another. */
  readonly selection: Selection;
  private readonly sizes: Running;
  private readonly sorter: Sorter;
  readonly isInverted: boolean;
  /** The depth of the first boxes that stand for frames. */
  readonly firstDepth: number;

  constructor(
    recording: Recording,
    selection: Selection,
    private readonly shown: Shown,
    labels: Labels,
    { group, isInverted, sizeFactors }: TreeOptions,
  ) {
    const { thread } = selection.profile.stacks;
    const names = groupNames(recording, group);
    const groups = names && selection.split(names);
    this.selection = groups ? selection.pick(groups.positions) : selection;
    this.sizes = sizeFactors
      ? this.selection.scaled("magnitude", (stack) => sizeFactors[thread[stack]])
      : this.selection.running("magnitude");
    this.sorter = new Sorter(selection.profile.nodes.frame, labels);
    this.isInverted = isInverted;
    this.firstDepth = groups ? 2 : 1;
    const groupBox = (name: string, caller: Box | undefined, low: number, high: number) =>
      new Box(groupLabel(name), caller, Int32Array.of(ROOT, low, high), this.sizes);
    this.root = groupBox("all", undefined, 0, selection.length);
    this.root.callees = groups?.parts
      .map(({ thread, low, high }) => groupBox(names?.[thread] || "[unknown]", this.root, low, high))
      .sort(bySize);
  }

  /** The widest first. Bottom-up, they are its callers. */
  callees(box: Box): Box[] {
    return (box.callees ??= this.split(box));
  }

  /**
   * The boxes that a link leads through, as far as they exist. It passes over names that have been hidden since, and over
   * boxes that have come between, such as threads.
   */
  readonly follow = memo((path: string[]): Box[] => {
    let box = this.root;
    for (let at = 0; at < path.length; ) {
      const next = this.nearest(box, path.slice(at, at + MAX_SKIPPED));
      if (!next) break;
      box = next.box;
      at += next.index + 1;
    }
    const boxes = [box];
    while (box.caller) boxes.push((box = box.caller));
    return boxes.reverse();
  }, 3);

  /** The nearest box under another that has any of some names, with the first such name. */
  private nearest(caller: Box, ids: string[]): { box: Box; index: number } | undefined {
    const queue = [caller];
    for (let at = 0; at < queue.length && at < MAX_SKIPPED; at++) {
      const callees = this.callees(queue[at]);
      for (const [index, id] of ids.entries()) {
        const box = callees.find(({ label }) => label.id === id) ?? callees.find(({ label }) => label.name === id);
        if (box) return { box, index };
      }
      queue.push(...callees.slice(0, MAX_SKIPPED));
    }
    return undefined;
  }

  /** The part of a sum that was spent in the box's function itself. */
  own(box: Box, running: Running): number {
    if (this.isInverted) return box.depth === this.firstDepth ? box.sum(running) : 0;
    return this.callees(box).reduce((rest, callee) => rest - callee.sum(running), box.sum(running));
  }

  /** The functions that a box merges, which share a name. The heaviest comes first. */
  routines(box: Box): number[] {
    if (box.label.routines.length < 2) return box.label.routines;
    const { frames, nodes } = this.selection.profile;
    const sizes = new Map<number, number>();
    box.visitParts((node, low, high) => {
      const { routine } = frames[nodes.frame[node]];
      sizes.set(routine, (sizes.get(routine) ?? 0) + this.sizes[high] - this.sizes[low]);
    });
    return [...sizes].sort((a, b) => b[1] - a[1]).map(([routine]) => routine);
  }

  private split(box: Box): Box[] {
    const { add } = this.sorter;
    const isFirst = box.depth + 1 === this.firstDepth;
    if (!this.isInverted) this.visitBelow(box, isFirst, add);
    else if (isFirst) this.visitInnermost(box, add);
    else this.visitAbove(box, add);
    return this.sorter
      .finish()
      .map(([label, parts]) => new Box(label, box, parts, this.sizes))
      .sort(bySize);
  }

  /** Stacks that end at the root have lost all of their frames, and get a box for that. */
  private visitBelow(box: Box, isFirst: boolean, visit: Visit): void {
    const { shown, selection } = this;
    const isShown = (node: number) => shownNode(shown, node) === node;
    let caller = ROOT;
    const visitCallee: Visit = (node, low, high) => (node !== caller || isFirst) && visit(node, low, high);
    box.visitParts((node, low, high) => {
      caller = node;
      if (node !== ROOT || isFirst) visitCallees(selection, node, low, high, isShown, visitCallee);
    });
  }

  /** Stacks that differ only in the address within their innermost function are visited as one. */
  private visitInnermost(box: Box, visit: Visit): void {
    const { shown, selection } = this;
    const { frames, nodes } = selection.profile;
    const routineOf = Int32Array.from([...frames.map((frame) => frame.routine), -1]);
    const isTwin = (node: number, other: number) =>
      nodes.parent[node] === nodes.parent[other] && routineOf[nodes.frame[node]] === routineOf[nodes.frame[other]];
    box.visitParts((_, low, high) => {
      while (low < high) {
        const node = shownNode(shown, selection.nodes[low]);
        const first = low++;
        while (low < high && isTwin(node, shownNode(shown, selection.nodes[low]))) low++;
        visit(node, first, low);
      }
    });
  }

  private visitAbove({ parts }: Box, visit: Visit): void {
    const { parent } = this.selection.profile.nodes;
    for (let at = 0; at < parts.length; at += PART) {
      const caller = shownNode(this.shown, parent[parts[at]]);
      if (caller !== ROOT) visit(caller, parts[at + 1], parts[at + 2]);
    }
  }
}

function bySize(a: Box, b: Box): number {
  return b.size - a.size || (a.label.name < b.label.name ? -1 : 1);
}

/** By thread, the box under the root that it belongs to. */
function groupNames(recording: Recording, group: string): string[] | undefined {
  if (group === "thread") return recording.threadIds;
  return group === "process" ? recording.data.threads.map(processName) : undefined;
}
