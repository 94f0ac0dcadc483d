// The views that are tables.

/** @import {Column, TableRow} from "./dom.js" */
/** @import {Box, Sum} from "./paths.js" */
/** @import {Row} from "./profile.js" */
/** @import {View} from "./view.js" */
import { byId, element, showTable } from "./dom.js";
import { duration, moment, percent } from "./format.js";
import { sliceSums, stateSums, visitSelected, WAIT_NAMES } from "./lanes.js";
import { pathTo } from "./paths.js";
import { threadName } from "./profile.js";

/** @type {(...titles: string[]) => Column[]} */
export const numeric = (...titles) => titles.map((title) => ({ title, style: "number" }));
const FUNCTION_COLUMNS = [{ title: "Function" }, { title: "Module", style: "module" }];

/** The call tree's rows that the user has opened or closed, by their paths. */
const unfolded = new Map();

/** @returns {TableRow} */
export function functionRow(/** @type {View} */ view, /** @type {number} */ key, /** @type {string[]} */ numbers) {
  const { name, short, module } = view.profile.functions[key];
  return {
    cells: [...numbers, short, module],
    key: String(key),
    title: `${name}\n${module}`,
    style: `${key === view.state.chosen ? "chosen" : ""} ${view.marked[key] ? "marked" : ""}`,
    choose: () => view.change({ chosen: key }),
    menu: (x, y) => view.menu(key, x, y),
  };
}

const waitColumns = (/** @type {View} */ view) => (view.hasWaits ? numeric("On CPU", "Waiting") : []);
const waitCells = (/** @type {View} */ view, /** @type {Sum} */ sum) =>
  view.hasWaits ? [view.amount(sum.weight - sum.waiting), view.amount(sum.waiting)] : [];
const searched = (/** @type {View} */ view) => view.sums().filter(({ key }) => !view.state.search || view.marked[key]);

export function showFunctions(/** @type {View} */ view) {
  const { functions } = view.profile;
  const sums = searched(view).sort((a, b) => b.own.weight - a.own.weight || b.total.weight - a.total.weight);
  if (view.state.sort === "total") sums.sort((a, b) => b.total.weight - a.total.weight);
  for (const field of /** @type {const} */ (["short", "module"])) {
    if (view.state.sort === field) sums.sort((a, b) => functions[a.key][field].localeCompare(functions[b.key][field]));
  }
  const sortable = (/** @type {Column} */ column, /** @type {string} */ sort) => ({
    ...column,
    isSorted: view.state.sort === sort,
    sort: () => view.change({ sort }),
  });
  const [own, total, cost] = numeric("Self", "Total", "Self cost");
  const names = [sortable(FUNCTION_COLUMNS[0], "short"), sortable(FUNCTION_COLUMNS[1], "module")];
  const columns = [sortable(own, "own"), sortable(total, "total"), cost, ...waitColumns(view), ...names];
  showTable(byId("functions"), columns, sums, ({ key, own, total }) =>
    functionRow(view, key, [view.share(own.weight), view.share(total.weight), view.amount(own.weight), ...waitCells(view, total)]),
  );
}

/** Rows are open at first where they hold a tenth of the weight. */
export function showTree(/** @type {View} */ view) {
  const tree = view.tree();
  const idOf = (/** @type {Box} */ box) => `${view.state.invert} ${pathTo(box)}`;
  const isOpen = (/** @type {Box} */ box) => unfolded.get(idOf(box)) ?? box.weight >= tree.root.weight / 10;
  /** @type {Box[]} */
  const boxes = [];
  const pending = tree.callees(tree.root).toReversed();
  for (let box = pending.pop(); box; box = pending.pop()) {
    boxes.push(box);
    for (const callee of isOpen(box) ? tree.callees(box).toReversed() : []) pending.push(callee);
  }
  const columns = [...numeric("Total", "Self", "Cost"), ...waitColumns(view), ...FUNCTION_COLUMNS];
  const describe = (/** @type {Box} */ box) => {
    const numbers = [view.share(box.weight), box.own ? view.share(box.own) : "", view.amount(box.weight)];
    const row = functionRow(view, box.key, [...numbers, ...waitCells(view, box)]);
    const unfold = (/** @type {boolean} */ open) => {
      unfolded.set(idOf(box), open);
      showTree(view);
    };
    const arrow = element("span", { className: "arrow" }, tree.callees(box).length === 0 ? "" : isOpen(box) ? "▾" : "▸");
    arrow.style.marginLeft = `min(${(box.depth - 1) * 10}px, 60%)`;
    arrow.onclick = (event) => {
      event.stopPropagation();
      unfold(!isOpen(box));
    };
    row.cells[columns.length - 2] = element("div", {}, arrow, row.cells[columns.length - 2]);
    return { ...row, key: idOf(box), unfold };
  };
  showTable(byId("tree"), columns, boxes, describe, 1000);
}

export function showComparison(/** @type {View} */ view) {
  const { all } = view.weights;
  const grown = (/** @type {Sum} */ sum) => sum.weight - 2 * sum.before;
  const signed = (/** @type {number} */ value, /** @type {string} */ text) => (value > 0 ? `+${text}` : text);
  const sums = view.compares ? searched(view).filter(({ own }) => own.weight > 0) : [];
  sums.sort((a, b) => Math.abs(grown(b.own)) - Math.abs(grown(a.own)));
  const columns = [...numeric("Before", "After", "Change", "Share before", "Share after"), ...FUNCTION_COLUMNS];
  showTable(byId("compare"), columns, sums, ({ key, own }) => {
    const after = own.weight - own.before;
    const shares = [percent(own.before, all.before), percent(after, all.weight - all.before)];
    return functionRow(view, key, [view.amount(own.before), view.amount(after), signed(grown(own), view.amount(grown(own))), ...shares]);
  });
}

export function showThreads(/** @type {View} */ { profile, state, change, matches }) {
  const sums = stateSums(profile, state).filter(([thread]) => matches(threadName(profile.threads[thread])));
  const letters = Object.keys(WAIT_NAMES).filter((letter) => sums.some(([, times]) => times[letter] > 0));
  const columns = [...numeric("Running", ...letters.map((letter) => WAIT_NAMES[letter])), { title: "Thread" }, { title: "Process", style: "module" }];
  showTable(byId("threads"), columns, sums, ([thread, times]) => ({
    cells: [...["running", ...letters].map((key) => duration(times[key])), threadName(profile.threads[thread]), profile.threads[thread].process],
    key: String(thread),
    choose: () => change({ thread: thread === state.thread ? -1 : thread }),
  }));
}

export function showSlices(/** @type {View} */ { profile, state, change, matches }) {
  const sums = sliceSums(profile, state).filter(({ label }) => matches(profile.labels[label]));
  const columns = [...numeric("Total", "Count", "Longest"), { title: "Slice (choose one to select its longest)" }];
  showTable(byId("slices"), columns, sums, ({ label, count, total, longest, row, at }) => {
    const [start, end] = [row.start[at], row.end[at] + Number(longest === 0)];
    const margin = Math.max(1000, end - start);
    return {
      cells: [duration(total), String(count), duration(longest), profile.labels[label]],
      key: String(label),
      title: profile.labels[label],
      choose: () => change({ range: [start, end], window: [start - margin, end + margin], thread: row.name ? -1 : row.thread }),
    };
  });
}

export function showLog(/** @type {View} */ { profile, state, matches }) {
  /** @type {{row: Row, at: number}[]} */
  const lines = [];
  visitSelected(profile, state, ["log"], (row, at) => {
    if (matches(profile.labels[row.label[at]])) lines.push({ row, at });
  });
  lines.sort((a, b) => a.row.start[a.at] - b.row.start[b.at]);
  const columns = [...numeric("Time"), { title: "Thread", style: "module" }, { title: "Message", style: "code" }];
  showTable(byId("log"), columns, lines, ({ row, at }) => ({
    cells: [moment(row.start[at]), row.thread < 0 ? "" : threadName(profile.threads[row.thread]), profile.labels[row.label[at]]],
  }));
}

export function showTraced(/** @type {View} */ { profile, matches }) {
  const columns = [...numeric("Count"), { title: "Event, in the whole recording" }];
  const kinds = profile.traced.filter(([name]) => matches(name));
  showTable(byId("traced"), columns, kinds, ([name, count]) => ({ cells: [String(count), name] }));
}
