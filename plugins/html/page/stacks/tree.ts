// The tree of calls, top-down or bottom-up. A box's callees are worked out when they are first asked for.

import { ROOT } from "../data/profile";
import { processName, type Recording } from "../data/recording";
import { groupLabel, type Label, type Labels } from "./labels";
import type { Running, Selection } from "./selection";
import { type Shown, shownNode } from "./shape";
import { visitCallees } from "./walk";

/** A box stands for many nodes. Each part is three numbers: a node, and from where up to where its stacks are. */
const PART = 3;

export class Box {
  readonly parts: number[] = [];
  readonly depth: number;
  /** How wide it is drawn. */
  size = 0;
  callees?: Box[];

  constructor(
    readonly label: Label,
    readonly caller?: Box,
  ) {
    this.depth = caller ? caller.depth + 1 : 0;
  }

  add(node: number, low: number, high: number, sizes: Running): void {
    const { parts } = this;
    const last = parts.length - PART;
    if (last >= 0 && parts[last] === node && parts[last + 2] === low) parts[last + 2] = high;
    else parts.push(node, low, high);
    this.size += sizes[high] - sizes[low];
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

export interface TreeOptions {
  /** `process` and `thread` put those under the root. */
  group: string;
  isInverted: boolean;
  /** By thread, what its weights count for in a box's size. */
  sizeFactors?: number[];
}

export class Tree {
  readonly root = new Box(groupLabel("all"));
  /** With groups, that of one group after another. */
  readonly selection: Selection;
  private readonly sizes: Running;
  readonly isInverted: boolean;
  /** The depth of the first boxes that stand for frames. */
  readonly firstDepth: number;

  constructor(
    recording: Recording,
    selection: Selection,
    private readonly shown: Shown,
    private readonly labels: Labels,
    { group, isInverted, sizeFactors }: TreeOptions,
  ) {
    const groups = groupsOf(recording, selection, group);
    const { thread } = selection.profile.stacks;
    this.selection = groups ? selection.of(joined([...groups.values()])) : selection;
    this.sizes = sizeFactors
      ? this.selection.scaled((stack) => sizeFactors[thread[stack]])
      : this.selection.running("magnitude");
    this.isInverted = isInverted;
    this.firstDepth = groups ? 2 : 1;
    this.root.add(ROOT, 0, selection.length, this.sizes);
    if (!groups) return;
    const boxes = [];
    let low = 0;
    for (const [name, stacks] of groups) {
      const box = new Box(groupLabel(name), this.root);
      box.add(ROOT, low, low + stacks.length, this.sizes);
      boxes.push(box);
      low += stacks.length;
    }
    this.root.callees = boxes.sort(bySize);
  }

  /** The widest first. Bottom-up, they are its callers. */
  callees(box: Box): Box[] {
    return (box.callees ??= this.split(box));
  }

  /** The boxes that a link leads through, as far as they exist. */
  follow(path: string[]): Box[] {
    const boxes = [this.root];
    for (const id of path) {
      const callees = this.callees(boxes[boxes.length - 1]);
      const next = callees.find(({ label }) => label.id === id) ?? callees.find(({ label }) => label.name === id);
      if (!next) break;
      boxes.push(next);
    }
    return boxes;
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
    const { shown, labels, selection } = this;
    const { frame, parent } = selection.profile.nodes;
    const isFirst = box.depth + 1 === this.firstDepth;
    const callees = new Map<number, Box>();
    const add = (node: number, low: number, high: number) => {
      const label = node === ROOT ? labels.hidden : labels.ofFrame[frame[node]];
      let callee = callees.get(label);
      if (!callee) {
        callee = new Box(labels.all[label], box);
        callees.set(label, callee);
      }
      callee.add(node, low, high, this.sizes);
    };
    const isShown = (node: number) => shownNode(shown, node) === node;
    box.visitParts((node, low, high) => {
      if (node === ROOT && !isFirst) return;
      if (!this.isInverted) {
        visitCallees(selection, node, low, high, isShown, (callee, from, to) => {
          if (callee !== node || isFirst) add(callee, from, to);
        });
      } else if (isFirst) {
        for (let at = low; at < high; at++) add(shownNode(shown, selection.nodes[at]), at, at + 1);
      } else if (shownNode(shown, parent[node]) !== ROOT) {
        add(shownNode(shown, parent[node]), low, high);
      }
    });
    return [...callees.values()].sort(bySize);
  }
}

function bySize(a: Box, b: Box): number {
  return b.size - a.size || (a.label.name < b.label.name ? -1 : 1);
}

function joined(lists: Int32Array[]): Int32Array {
  const all = new Int32Array(lists.reduce((sum, list) => sum + list.length, 0));
  let length = 0;
  for (const list of lists) {
    all.set(list, length);
    length += list.length;
  }
  return all;
}

/** The stacks of each process or thread, by its name. */
function groupsOf(recording: Recording, selection: Selection, group: string): Map<string, Int32Array> | undefined {
  if (group !== "process" && group !== "thread") return undefined;
  const names = group === "thread" ? recording.threadIds : recording.data.threads.map(processName);
  const lastOfName = new Map(names.map((name, thread) => [name, thread]));
  const parts = selection.split(names.map((name) => lastOfName.get(name) ?? 0));
  return new Map(Array.from(parts, ([thread, stacks]) => [names[thread] || "[unknown]", stacks]));
}
