// The tree of frames and the samples, as the exporter's tree.rs and samples.rs write them.

import { Reader } from "./reader";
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
  frame: Int32Array;
}

export interface Profile {
  frames: Frame[];
  nodes: Nodes;
  /** The distinct kinds of sample, in the order of their nodes. */
  stacks: { node: Int32Array; thread: Int32Array; event: Int32Array; traits: Int32Array };
  /** Weights have no signs. */
  samples: { stack: Int32Array; time: Float64Array; count: Float64Array; weight: Float64Array };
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

function branchEnds(parent: Int32Array): Int32Array {
  const end = new Int32Array(parent.length);
  for (let node = parent.length - 1; node >= ROOT; node--) {
    // The last child comes first here, and its end is its parent's.
    if (end[node] === 0) end[node] = node + 1;
    if (end[parent[node]] === 0) end[parent[node]] = end[node];
  }
  return end;
}

function readNodes(reader: Reader, frameCount: number): Nodes {
  const count = reader.next() + 1;
  const parent = new Int32Array(count);
  const frame = new Int32Array(count);
  const callees: number[][] = Array.from({ length: frameCount + 1 }, () => []);
  frame[ROOT] = frameCount;
  for (let node = 1; node < count; ) {
    let caller = node - reader.next();
    for (const chainEnd = node + reader.next(); node < chainEnd; node++) {
      const known = callees[frame[caller]];
      const place = reader.next() || known.push(reader.next());
      frame[node] = known[place - 1];
      parent[node] = caller;
      caller = node;
    }
  }
  return { parent, frame, end: branchEnds(parent) };
}

export function readProfile(bytes: Uint8Array, stored: StoredProfile): Profile {
  const frames = readFrames(new Reader(bytes, stored.frames));
  const nodes = readNodes(new Reader(bytes, stored.nodes), frames.length);
  const reader = new Reader(bytes, stored.samples);
  const stackCount = reader.next();
  const sampleCount = reader.next();
  const stacks = {
    node: new Int32Array(reader.changes(stackCount)),
    thread: reader.integers(stackCount),
    event: reader.integers(stackCount),
    traits: reader.integers(stackCount),
  };
  const samples = {
    stack: reader.integers(sampleCount),
    time: reader.changes(sampleCount),
    count: reader.numbers(sampleCount),
    weight: reader.changes(sampleCount),
  };
  return { frames, nodes, stacks, samples, listings: stored.listings };
}
