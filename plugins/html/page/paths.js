// Stacks as lists of functions after focus, hide and collapse, their weights in the selection, and sums over both.

/** @import {Profile} from "./profile.js" */
/** @import {State} from "./state.js" */

/**
 * @typedef {object} Paths
 * @property {Int32Array} keys Every path's functions, outermost first.
 * @property {Int32Array} start By stack. A path that is left out is empty.
 * @property {Int32Array} end
 * @property {number} roots How many of a path's first keys are groups.
 */
/** @typedef {ReturnType<typeof weigh>} Weights */
/** @typedef {{weight: number, waiting: number, before: number}} Sum `before` is the first input's part of `weight`. */
/** @typedef {Sum & {key: number, depth: number, own: number, stacks: Int32Array, caller?: Box, callees?: Box[]}} Box */

const WAITS = 1;
const IS_BEFORE = 2;

/** Applies the user's changes, in place, to the path from `start` to `end`. Gives its new end. */
function narrower(/** @type {Profile} */ profile, /** @type {State} */ state) {
  const [hidden, collapsed] = [state.hide, state.collapse].map((chosen) => {
    const marks = new Uint8Array(profile.functions.length);
    for (const key of chosen) marks[key] = 1;
    return marks;
  });
  const byModule = state.group === "module";
  return (/** @type {Int32Array} */ keys, /** @type {number} */ start, /** @type {number} */ end) => {
    let from = start;
    for (const wanted of state.focus) {
      while (from < end && keys[from] !== wanted) from++;
    }
    if (from === end) return start;
    let to = start;
    for (; from < end; from++) {
      const own = keys[from];
      const key = byModule ? profile.groups.module[own] : own;
      const repeats = to > start && keys[to - 1] === key && (byModule || state.foldRecursion);
      if (!hidden[own] && !hidden[key] && !repeats) keys[to++] = key;
      if (collapsed[own] || collapsed[key]) break;
    }
    if (to === start) keys[to++] = profile.groups.hidden;
    return to;
  };
}

/** @returns {Paths} */
export function pathsOf(/** @type {Profile} */ profile, /** @type {State} */ state, /** @type {number} */ event) {
  const { stacks, nodes, frames } = profile;
  const groups = state.group === "process" || state.group === "thread" ? profile.groups[state.group] : undefined;
  const roots = groups ? 1 : 0;
  const isChanged = state.focus.length + state.hide.length + state.collapse.length > 0;
  const narrow = isChanged || state.foldRecursion || state.group === "module" ? narrower(profile, state) : undefined;
  const [start, end] = [0, 1].map(() => new Int32Array(stacks.node.length));
  let size = 0;
  for (let stack = 0; stack < start.length; stack++) {
    if (stacks.event[stack] === event) size += roots + nodes.depth[stacks.node[stack]];
  }
  const keys = new Int32Array(size);
  // Stacks that differ only in the address within their innermost function share a path.
  const lastUnder = new Int32Array(nodes.parent.length + 1).fill(-1);
  const innermost = (/** @type {number} */ stack) => frames.routine[nodes.frame[stacks.node[stack]]];
  for (let stack = 0, used = 0; stack < start.length; stack++) {
    if (stacks.event[stack] !== event) continue;
    const caller = nodes.parent[stacks.node[stack]] + 1;
    const twin = lastUnder[caller];
    if (twin >= 0 && innermost(twin) === innermost(stack) && groups?.[stacks.thread[twin]] === groups?.[stacks.thread[stack]]) {
      start[stack] = start[twin];
      end[stack] = end[twin];
      continue;
    }
    lastUnder[caller] = stack;
    const first = used + roots;
    const full = first + nodes.depth[stacks.node[stack]];
    for (let node = stacks.node[stack], at = full; node >= 0; node = nodes.parent[node]) {
      keys[--at] = frames.routine[nodes.frame[node]];
    }
    const last = narrow ? narrow(keys, first, full) : full;
    if (last === first) continue;
    if (groups) keys[used] = groups[stacks.thread[stack]];
    start[stack] = used;
    end[stack] = used = last;
  }
  return { keys, start, end, roots };
}

/** The stacks that have a weight, and by stack, which parts of a sum it belongs to. */
function usedStacks(/** @type {Profile} */ { stacks, threads }, /** @type {Float64Array} */ byStack) {
  const [used, traits] = [new Int32Array(byStack.length), new Uint8Array(byStack.length)];
  let count = 0;
  for (let stack = 0; stack < byStack.length; stack++) {
    if (byStack[stack] > 0) used[count++] = stack;
    traits[stack] = (stacks.state[stack] ? WAITS : 0) | (threads[stacks.thread[stack]].input === 0 ? IS_BEFORE : 0);
  }
  return { used: used.subarray(0, count), traits };
}

/** Each stack's weight in the selected threads and time. Of a stretch, only the part within that time counts. */
export function weigh(/** @type {Profile} */ profile, /** @type {State} */ state, /** @type {Paths} */ paths) {
  const { samples, stacks } = profile;
  const [from, to] = state.range.length ? state.range : [-Infinity, Infinity];
  const isShown = profile.threads.map((thread, index) => {
    if (state.thread >= 0) return index === state.thread;
    return state.input < 0 || thread.input === state.input;
  });
  const isAside = profile.threads.map((thread) => thread.idle && state.thread < 0 && !state.withIdle);
  const byStack = new Float64Array(stacks.node.length);
  let count = 0;
  for (let at = 0; at < samples.stack.length; at++) {
    const stack = samples.stack[at];
    const time = samples.time[at];
    const thread = stacks.thread[stack];
    if (paths.end[stack] === 0 || !isShown[thread] || time >= to) continue;
    const event = profile.events[stacks.event[stack]];
    if (isAside[thread] && event.waits) continue;
    let weight = samples.weight[at];
    if (event.hasLength) weight = Math.min(time + weight, to) - Math.max(time, from);
    else if (time < from) continue;
    if (weight < 0) continue;
    byStack[stack] += weight;
    count += samples.count[at];
  }
  const { used, traits } = usedStacks(profile, byStack);
  /** Adds a stack's weight to a sum. */
  const add = (/** @type {Sum} */ sum, /** @type {number} */ stack) => {
    const weight = byStack[stack];
    sum.weight += weight;
    if (traits[stack] & WAITS) sum.waiting += weight;
    if (traits[stack] & IS_BEFORE) sum.before += weight;
  };
  const all = emptySum();
  for (let at = 0; at < used.length; at++) add(all, used[at]);
  return { byStack, used, count, all, add };
}

/** @returns {Sum} */
function emptySum() {
  return { weight: 0, waiting: 0, before: 0 };
}

/**
 * Shares a box's stacks out among its callees. This is most of the work of opening a large page, so it is a counting
 * sort on typed arrays.
 * @returns {Box[]}
 */
function split(/** @type {Paths} */ paths, /** @type {Weights} */ weights, /** @type {Box} */ box, inverted = false) {
  const { keys, start, end, roots } = paths;
  const { stacks, depth } = box;
  /** @type {Box[]} */
  const callees = [];
  /** @type {Map<number, number>} */
  const slots = new Map();
  const [counts, slotOf] = [/** @type {number[]} */ ([]), new Int32Array(stacks.length).fill(-1)];
  for (let at = 0, lastKey = -1, slot = -1; at < stacks.length; at++) {
    const stack = stacks[at];
    const rest = end[stack] - start[stack] - depth;
    if (rest <= 0) continue;
    const key = keys[inverted && depth >= roots ? start[stack] + roots + rest - 1 : start[stack] + depth];
    if (key !== lastKey) slot = slots.get(key) ?? callees.length;
    lastKey = key;
    if (slot === callees.length) {
      slots.set(key, slot);
      callees.push({ weight: 0, waiting: 0, before: 0, key, depth: depth + 1, own: 0, stacks, caller: box });
      counts.push(0);
    }
    slotOf[at] = slot;
    counts[slot]++;
    weights.add(callees[slot], stack);
    if (inverted ? depth === roots : rest === 1) callees[slot].own += weights.byStack[stack];
  }
  if (counts[0] === stacks.length) return callees;
  for (const [slot, callee] of callees.entries()) callee.stacks = new Int32Array(counts[slot]);
  for (let at = stacks.length - 1; at >= 0; at--) {
    const slot = slotOf[at];
    if (slot >= 0) callees[slot].stacks[--counts[slot]] = stacks[at];
  }
  return callees;
}

/** The tree of calls, top-down or bottom-up. A box's callees are worked out when they are first asked for. */
export function callTree(/** @type {Paths} */ paths, /** @type {Weights} */ weights, /** @type {boolean} */ inverted) {
  /** Heaviest first. */
  const callees = (/** @type {Box} */ box) =>
    (box.callees ??= split(paths, weights, box, inverted).sort((a, b) => b.weight - a.weight || a.key - b.key));
  /** @type {Box} */
  const root = { ...weights.all, key: -1, depth: 0, own: 0, stacks: weights.used };
  return { root, callees };
}

/** @typedef {ReturnType<typeof callTree>} Tree */

/** The keys from the root to a box. */
export function pathTo(/** @type {Box} */ box) {
  const path = [];
  for (let at = box; at.caller; at = at.caller) path.push(at.key);
  return path.reverse();
}

/** Each function's own and total weight. Recursion counts once. */
export function functionSums(/** @type {Paths} */ { keys, start, end, roots }, /** @type {Weights} */ weights) {
  /** @type {{key: number, own: Sum, total: Sum, last: number}[]} */
  const sums = [];
  for (const stack of weights.used) {
    for (let at = start[stack] + roots; at < end[stack]; at++) {
      const sum = (sums[keys[at]] ??= { key: keys[at], own: emptySum(), total: emptySum(), last: -1 });
      if (sum.last !== stack) weights.add(sum.total, stack);
      sum.last = stack;
    }
    weights.add(sums[keys[end[stack] - 1]].own, stack);
  }
  return Object.values(sums);
}

/** The weight of the stacks that hold a marked function. */
export function matchedWeight(/** @type {Paths} */ paths, /** @type {Weights} */ weights, /** @type {boolean[]} */ marked) {
  let sum = 0;
  for (const stack of weights.used) {
    let at = paths.start[stack];
    while (at < paths.end[stack] && !marked[paths.keys[at]]) at++;
    if (at < paths.end[stack]) sum += weights.byStack[stack];
  }
  return sum;
}

/** The callers (side -1) or callees (side 1) of a function, as [key, weight], heaviest first. */
export function neighbours(/** @type {Paths} */ paths, /** @type {Weights} */ weights, key = 0, side = 1) {
  /** @type {Map<number, number>} */
  const sums = new Map();
  const last = new Map();
  for (const stack of weights.used) {
    const [first, end] = [paths.start[stack] + paths.roots, paths.end[stack]];
    for (let at = first; at < end; at++) {
      if (paths.keys[at] !== key || at + side < first || at + side >= end) continue;
      const other = paths.keys[at + side];
      if (last.get(other) !== stack) sums.set(other, (sums.get(other) ?? 0) + weights.byStack[stack]);
      last.set(other, stack);
    }
  }
  return [...sums].sort((a, b) => b[1] - a[1]);
}
