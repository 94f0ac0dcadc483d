// What every view is drawn from: the profile, the state, and the sums for that state.

/** @import {Profile} from "./profile.js" */
/** @import {State, Change} from "./state.js" */
/** @import {Paths, Sum} from "./paths.js" */
import { showMenu } from "./dom.js";
import { amount, matcher, percent } from "./format.js";
import { callTree, functionSums, pathsOf, weigh } from "./paths.js";

/** @typedef {ReturnType<ReturnType<typeof viewMaker>>} View */

/** Remembers one result, for as long as what it depends on stays the same. */
function remembered() {
  /** @type {{key: string, value: any}} */
  let known = { key: "", value: undefined };
  /** @type {<T>(key: unknown[], make: () => T) => T} */
  const recall = (key, make) => {
    if (known.key !== JSON.stringify(key)) known = { key: JSON.stringify(key), value: make() };
    return known.value;
  };
  return recall;
}

/** Wall-clock time if there are waits, and otherwise the first event. */
function eventOf(/** @type {Profile} */ { events }, /** @type {State} */ state) {
  return events[state.event] ? state.event : Math.max(0, events.findIndex((event) => event.waits));
}

function functionMenu(/** @type {Profile} */ profile, /** @type {State} */ state, /** @type {Change} */ change) {
  return (/** @type {number} */ key, x = 0, y = 0) => {
    const routine = profile.functions[key];
    if (!routine || routine.kind === "group") return;
    /** @type {[string, () => void][]} */
    const entries = [
      ["Show callers, callees and source", () => change({ chosen: key })],
      ["Focus on it", () => change({ focus: [...state.focus, key], zoom: [] })],
      ["Hide it", () => change({ hide: [...state.hide, key], zoom: [] })],
      ["Collapse what it calls", () => change({ collapse: [...state.collapse, key], zoom: [] })],
      ["Collapse recursion", () => change({ foldRecursion: true, zoom: [] })],
    ];
    // A module's box stands for many functions, so there is no one to focus on.
    showMenu(routine.name, routine.module ? entries : entries.slice(2, 4), x, y);
  };
}

export function viewMaker(/** @type {Profile} */ profile, /** @type {Change} */ change) {
  const [recallPaths, recallWeights, recallTree, recallSums, recallMarks] = [0, 1, 2, 3, 4].map(remembered);
  return (/** @type {State} */ state) => {
    const event = eventOf(profile, state);
    const shape = [event, state.group, state.focus, state.hide, state.collapse, state.foldRecursion];
    const selection = [shape, state.range, state.thread, state.input, state.withIdle];
    const paths = recallPaths(shape, () => pathsOf(profile, state, event));
    const weights = recallWeights(selection, () => weigh(profile, state, paths));
    const matches = matcher(state.search);
    const marks = () => profile.functions.map((routine) => state.search !== "" && (matches(routine.name) || matches(routine.short)));
    const { all } = weights;
    const unit = profile.events[event]?.unit ?? "";
    return {
      profile,
      state,
      change,
      event,
      paths,
      weights,
      matches,
      marked: recallMarks([state.search], marks),
      tree: () => recallTree([selection, state.invert], () => callTree(paths, weights, state.invert)),
      sums: () => recallSums(selection, () => functionSums(paths, weights)),
      menu: functionMenu(profile, state, change),
      hasWaits: profile.events[event]?.waits ?? false,
      compares: profile.inputs.length === 2 && all.before > 0 && all.before < all.weight,
      share: (/** @type {number} */ weight) => percent(weight, all.weight),
      amount: (/** @type {number} */ weight) => amount(weight, unit),
      /** By how many points a share grew from the first input to the second. */
      growth: (/** @type {Sum} */ sum) => 100 * ((sum.weight - sum.before) / (all.weight - all.before) - sum.before / all.before),
    };
  };
}
