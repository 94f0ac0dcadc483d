// The page's data, and sums over it.
/* exported data, byId, samples, select */
"use strict";

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @type {{nodes: number, runs: number, frames: [string, string, string][], lines: string[], facts: [string, string][],
 *   buckets: number, seconds: number, events: [string, number][], threads: string[], activity: [number, number[]][],
 *   traced: [string, number][]}}
 */
const data = JSON.parse(byId("data").textContent ?? "");

const samples = (() => {
  const bytes = atob(byId("numbers").textContent ?? "");
  let at = 0;
  const next = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(at++);
      value += (byte & 127) * scale;
      if (!(byte >= 128)) return value;
    }
  };
  const [parent, frame] = [new Int32Array(data.nodes), new Int32Array(data.nodes)];
  for (let node = 0; node < data.nodes; node++) {
    const distance = next();
    parent[node] = distance ? node - distance : -1;
    frame[node] = next();
  }
  const columns = Array.from({ length: 6 }, () => new Uint32Array(data.runs));
  for (let run = 0; run < data.runs; run++) for (const column of columns) column[run] = next();
  const [count, thread, event, bucket, node, line] = columns;
  // Each node's children as a linked list. The roots hang from the extra last entry.
  const [firstChild, sibling] = [new Int32Array(data.nodes + 1).fill(-1), new Int32Array(data.nodes)];
  for (let child = 0; child < data.nodes; child++) {
    const owner = parent[child] < 0 ? data.nodes : parent[child];
    sibling[child] = firstChild[owner];
    firstChild[owner] = child;
  }
  return { parent, frame, firstChild, sibling, count, thread, event, bucket, node, line };
})();

/** @typedef {{event: number, thread: number, from: number, to: number}} Filter A thread of -1 means all. */
/** @typedef {ReturnType<typeof select>} Selected */

/** Sums the samples that pass: by node, and by function, where recursion counts once. */
function select(/** @type {Filter} */ filter) {
  const { parent, frame, count, thread, event, bucket, node, line } = samples;
  const passes = (/** @type {number} */ run) =>
    event[run] === filter.event && (filter.thread < 0 || thread[run] === filter.thread) && bucket[run] >= filter.from && bucket[run] <= filter.to;
  const [ownByNode, totalByNode] = [new Uint32Array(data.nodes), new Uint32Array(data.nodes)];
  /** @type {number[]} */
  const leaves = [];
  let all = 0;
  for (let run = 0; run < data.runs; run++) {
    if (!passes(run)) continue;
    if (ownByNode[node[run]] === 0) leaves.push(node[run]);
    ownByNode[node[run]] += count[run];
    all += count[run];
  }
  const [own, total, seen] = [0, 0, -1].map((value) => new Float64Array(data.frames.length).fill(value));
  for (const leaf of leaves) {
    const weight = ownByNode[leaf];
    own[frame[leaf]] += weight;
    for (let at = leaf; at >= 0; at = parent[at]) {
      totalByNode[at] += weight;
      if (seen[frame[at]] !== leaf) total[frame[at]] += weight;
      seen[frame[at]] = leaf;
    }
  }
  /** The samples in each source line of a function, most first. */
  const hotLines = (/** @type {number} */ wanted) => {
    /** @type {Map<string, number>} */
    const sums = new Map();
    for (let run = 0; run < data.runs; run++) {
      if (frame[node[run]] !== wanted || !passes(run)) continue;
      const name = data.lines[line[run]] || "no line information";
      sums.set(name, (sums.get(name) ?? 0) + count[run]);
    }
    return [...sums].sort((a, b) => b[1] - a[1]);
  };
  /** The samples with any marked function on their stack. */
  const touching = (/** @type {boolean[]} */ marked) => {
    let sum = 0;
    for (const leaf of leaves) {
      let at = leaf;
      while (at >= 0 && !marked[frame[at]]) at = parent[at];
      if (at >= 0) sum += ownByNode[leaf];
    }
    return sum;
  };
  return { all, leaves, ownByNode, totalByNode, own, total, hotLines, touching };
}
