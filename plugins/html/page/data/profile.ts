// The tree of frames and the samples, as the exporter's tree.rs and samples.rs write them.

import { Reader, type Repeating } from "./reader";
import type { StoredProfile } from "./types";

/** The bits of a stack's traits. */
export const WAITS = 1;
export const HAS_LENGTH = 2;
export const IS_NEGATIVE = 4;
export const IS_BASE = 8;

/** The node above all outermost frames. */
export const ROOT = 0;

export interface Frame {
  routine: number;
  file: number;
  line: number;
  /** Its low 32 bits. */
  address: number;
  isInlined: boolean;
}

/** They are numbered depth first: a node's descendants are those after it and before its `end`. */
export interface Nodes {
  parent: Int32Array;
  end: Int32Array;
  frame: Uint16Array | Int32Array;
  /** The first stack that ends at it or at a later node. It has one more entry, the number of stacks. */
  firstStack: Int32Array;
}

export interface Profile {
  frames: Frame[];
  nodes: Nodes;
  /** The distinct kinds of sample, in the order of their nodes. A stack's samples last until the next one's `first`. */
  stacks: { node: Int32Array; thread: Int32Array; event: Int32Array; traits: Int32Array; first: Int32Array };
  /** Those that any stack has. */
  traits: number;
  /** Weights have no signs. */
  samples: { time: Float64Array; count: Repeating; weight: Repeating };
  listings: StoredProfile["listings"];
}

function readFrames(reader: Reader): Frame[] {
  return Array.from({ length: reader.next() }, () => ({
    routine: reader.next(),
    file: reader.next(),
    line: reader.next(),
    address: reader.next(),
    isInlined: reader.next() === 1,
  }));
}

function firstStacks(leaves: Int32Array, nodeCount: number): Int32Array {
  const firstStack = new Int32Array(nodeCount + 1);
  let node = 0;
  for (let stack = 0; stack < leaves.length; stack++) {
    while (node <= leaves[stack]) firstStack[node++] = stack;
  }
  return firstStack.fill(leaves.length, node);
}

function readNodes(reader: Reader, frameCount: number, leaves: Int32Array): Nodes {
  const count = reader.next() + 1;
  const parent = new Int32Array(count);
  const end = new Int32Array(count);
  const frame = frameCount <= 0xffff ? new Uint16Array(count) : new Int32Array(count);
  const callees: number[][] = Array.from({ length: frameCount + 1 }, () => []);
  /** The next node is a child of `caller`, and so all branches below that have ended. */
  const endBranches = (next: number, caller: number) => {
    for (let node = next - 1; node > caller; node = parent[node]) end[node] = next;
  };
  const readChain = (first: number) => {
    let caller = first - reader.next();
    let callerFrame = frame[caller];
    const last = first + reader.next() - 1;
    endBranches(first, caller);
    for (let node = first; node <= last; node++) {
      const known = callees[callerFrame];
      const place = reader.next() || known.push(reader.next());
      callerFrame = known[place - 1];
      frame[node] = callerFrame;
      parent[node] = caller;
      caller = node;
    }
    return last + 1;
  };
  frame[ROOT] = frameCount;
  end[ROOT] = count;
  for (let node = 1; node < count; ) node = readChain(node);
  endBranches(count, ROOT);
  return { parent, frame, end, firstStack: firstStacks(leaves, count) };
}

function readFirsts(reader: Reader, stackCount: number): Int32Array {
  const first = new Int32Array(stackCount + 1);
  for (let stack = 0; stack < stackCount; stack++) first[stack + 1] = first[stack] + reader.next();
  return first;
}

export function readProfile(bytes: Uint8Array, stored: StoredProfile): Profile {
  const frames = readFrames(new Reader(bytes, stored.frames));
  const reader = new Reader(bytes, stored.samples);
  const stackCount = reader.next();
  const sampleCount = reader.next();
  const stacks = {
    node: reader.rising(stackCount),
    thread: reader.integers(stackCount),
    event: reader.integers(stackCount),
    traits: reader.integers(stackCount),
    first: readFirsts(reader, stackCount),
  };
  const samples = {
    time: reader.numbers(sampleCount),
    count: reader.runs(sampleCount),
    weight: reader.runs(sampleCount),
  };
  const nodes = readNodes(new Reader(bytes, stored.nodes), frames.length, stacks.node);
  let traits = 0;
  for (let stack = 0; stack < stackCount; stack++) traits |= stacks.traits[stack];
  return { frames, nodes, stacks, traits, samples, listings: stored.listings };
}
