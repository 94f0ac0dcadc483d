// The page's data, decoded. The exporter's samples.rs and rows.rs write the columns that are read here.

/** @typedef {{name: string, short: string, module: string, kind: string}} Routine A function, or a group's name. */
/** @typedef {{name: string, pid: number, tid: number, process: string, input: number, idle: boolean}} Thread */
/** @typedef {{name: string, unit: string, samples: number, waits: boolean, hasLength: boolean}} EventKind */
/** @typedef {[string, string, string]} Instruction Its address in hexadecimal, its text, and its source line if that is new. */
/** @typedef {{file: string, from?: string, note: string, lines: [number, string][]}} SourceText `from` is the reader's own file. */
/** @typedef {{sources: SourceText[], instructions: Instruction[], problem: string}} Listing */
/** @typedef {{kind: string, name: string, unit: string, thread: number, input: number, length: number}} RowHead */
/**
 * @typedef {object} Data
 * @property {{name: string, facts: [string, string][]}[]} inputs
 * @property {{text: string, matters: boolean}[]} findings
 * @property {number} length
 * @property {EventKind[]} events
 * @property {Thread[]} threads
 * @property {Routine[]} functions
 * @property {string[]} files
 * @property {Record<number, Listing>} listings
 * @property {{frames: number, nodes: number, stacks: number, samples: number, tick: number, scale: number}} counts
 * @property {RowHead[]} rows
 * @property {string[]} labels
 * @property {[string, number][]} traced
 */
/** @typedef {RowHead & {start: Float64Array, end: Float64Array, label: Float64Array, waker: Int32Array}} Row */
/** @typedef {ReturnType<typeof decode>} Profile */

/** Reads varints, one after another. */
export function varints(/** @type {Uint8Array} */ bytes) {
  let at = 0;
  const next = () => {
    let byte = bytes[at++];
    if (byte < 128) return byte;
    let value = byte & 127;
    for (let scale = 128; byte >= 128; scale *= 128) {
      byte = bytes[at++];
      value += (byte & 127) * scale;
    }
    return value;
  };
  const signed = () => {
    const value = next();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  };
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const float = () => view.getFloat64((at += 8) - 8, true);
  return { next, signed, float };
}

/** @typedef {ReturnType<typeof varints>} Reader */

/**
 * @template {Int32Array | Uint32Array | Float64Array} T
 * @param {T} values
 * @param {() => number} read
 */
function column(values, read) {
  for (let at = 0; at < values.length; at++) values[at] = read();
  return values;
}

/** A column in which each value is given by its difference from the one before. */
function sums(/** @type {number} */ length, /** @type {() => number} */ read) {
  let sum = 0;
  return column(new Float64Array(length), () => (sum += read()));
}

function readFrames(/** @type {Reader} */ { next }, /** @type {number} */ count) {
  const [routine, file, line, address, inlined] = [0, 1, 2, 3, 4].map(() => column(new Uint32Array(count), next));
  return { routine, file, line, address, inlined };
}

/** A node's frame is one of those that its parent's frame was seen to call, or after a 0, a new one. */
function readNodes(/** @type {Reader} */ { next }, /** @type {Data["counts"]} */ counts) {
  const [parent, frame, depth] = [0, 1, 2].map(() => new Int32Array(counts.nodes));
  for (let node = 0; node < counts.nodes; node++) {
    const distance = next();
    parent[node] = distance ? node - distance : -1;
    depth[node] = distance ? depth[node - distance] + 1 : 1;
  }
  /** @type {number[][]} */
  const callees = Array.from({ length: counts.frames + 1 }, () => []);
  for (let node = 0; node < counts.nodes; node++) {
    const known = callees[parent[node] < 0 ? counts.frames : frame[parent[node]]];
    frame[node] = known[(next() || known.push(next())) - 1];
  }
  return { parent, frame, depth };
}

/** The distinct tuples of call stack, thread, event and state. A state other than 0 is a wait. */
function readStacks(/** @type {Reader} */ { next, signed }, /** @type {number} */ count) {
  const node = Int32Array.from(sums(count, signed));
  const [thread, event, state] = [0, 1, 2].map(() => column(new Int32Array(count), next));
  return { node, thread, event, state };
}

function readSamples(/** @type {Reader} */ { next, signed }, /** @type {Data["counts"]} */ counts) {
  let fresh = 0;
  const stack = column(new Int32Array(counts.samples), () => (next() || ++fresh) - 1);
  const time = sums(counts.samples, () => signed() * counts.tick);
  const count = column(new Float64Array(counts.samples), next);
  return { stack, time, count, weight: sums(counts.samples, signed).map((weight) => weight / counts.scale) };
}

/** What lies on one line of the timeline, in order. A counter's label is its value. */
function readRow(/** @type {Reader} */ { next, signed, float }, /** @type {RowHead} */ head) {
  const [start, end, label] = [0, 1, 2].map(() => new Float64Array(head.length));
  const waker = new Int32Array(head.length);
  for (let at = 0, time = 0; at < head.length; at++) {
    start[at] = time += signed();
    end[at] = time + next();
    label[at] = head.kind === "counter" ? float() : next();
    waker[at] = head.kind === "waits" ? next() - 1 : -1;
  }
  return { ...head, start, end, label, waker };
}

/** Gives processes, threads and modules places among the functions, so that they can stand in a stack. */
function addGroups(/** @type {Data} */ data) {
  const known = new Map();
  const idOf = (/** @type {string} */ name, kind = "group") => {
    if (!known.has(name)) known.set(name, data.functions.push({ name, short: name, module: "", kind }) - 1);
    return /** @type {number} */ (known.get(name));
  };
  return {
    module: data.functions.slice().map((routine) => idOf(routine.module, routine.kind)),
    process: data.threads.map((thread) => idOf(thread.pid < 0 ? thread.process : `${thread.process} (pid ${thread.pid})`)),
    thread: data.threads.map((thread) => idOf(threadName(thread))),
    hidden: idOf("[hidden]"),
  };
}

export function threadName(/** @type {Thread} */ thread) {
  return thread.tid < 0 ? thread.name : `${thread.name} ${thread.tid}`;
}

export function decode(/** @type {Data} */ data, /** @type {Uint8Array} */ bytes) {
  for (const routine of data.functions) routine.short ??= routine.name;
  const reader = varints(bytes);
  const frames = readFrames(reader, data.counts.frames);
  const nodes = readNodes(reader, data.counts);
  const stacks = readStacks(reader, data.counts.stacks);
  const samples = readSamples(reader, data.counts);
  const rows = data.rows.map((head) => readRow(reader, head));
  return { ...data, frames, nodes, stacks, samples, rows, groups: addGroups(data) };
}

export async function inflate(/** @type {string} */ base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
