// A function's weight by source line and by address.

/** @import {Profile} from "./profile.js" */
/** @import {Weights} from "./paths.js" */
/** @typedef {{own: number, total: number, last: number}} Cost */

/**
 * Lines go by `FILE:LINE`, and addresses by their low 32 bits. A call's address lies within its instruction.
 * An address's own weight includes that of what was inlined there.
 */
export function costsOf(/** @type {Profile} */ profile, /** @type {Weights} */ weights, /** @type {number} */ key) {
  const { nodes, frames, functions, files } = profile;
  /** @type {Map<string, Cost>} */
  const lines = new Map();
  /** @type {Map<number, Cost>} */
  const addresses = new Map();
  /** @type {<K>(costs: Map<K, Cost>, place: K, stack: number, isOwn: boolean) => void} */
  const charge = (costs, place, stack, isOwn) => {
    const cost = costs.get(place) ?? { own: 0, total: 0, last: -1 };
    if (isOwn) cost.own += weights.byStack[stack];
    if (cost.last !== stack) cost.total += weights.byStack[stack];
    cost.last = stack;
    costs.set(place, cost);
  };
  const inKernel = (/** @type {number} */ frame) => functions[frames.routine[frame]].kind === "kernel";
  for (const stack of weights.used) {
    const leaf = profile.stacks.node[stack];
    let callee = -1;
    for (let node = leaf; node >= 0; node = nodes.parent[node]) {
      const frame = nodes.frame[node];
      if (frames.routine[frame] === key) {
        // Code that the kernel interrupted has its own address, and not one to return to.
        const isCall = callee >= 0 && inKernel(callee) === inKernel(frame);
        charge(lines, `${files[frames.file[frame]]}:${frames.line[frame]}`, stack, node === leaf);
        charge(addresses, frames.address[frame] - Number(isCall), stack, callee < 0);
      }
      if (!frames.inlined[frame]) callee = frame;
    }
  }
  return { lines, addresses };
}

/** The costs of each of the instructions that start at `starts`, which rise. */
export function byInstruction(/** @type {number[]} */ starts, /** @type {Map<number, Cost>} */ addresses) {
  const LONGEST_INSTRUCTION = 15;
  const costs = starts.map(() => ({ own: 0, total: 0 }));
  for (const [address, cost] of addresses) {
    const at = starts.findLastIndex((start) => start <= address);
    if (at < 0 || address - starts[at] >= LONGEST_INSTRUCTION) continue;
    costs[at].own += cost.own;
    costs[at].total += cost.total;
  }
  return costs;
}
