// The tables of functions: their weights, and their changes between two sides.

import type { App } from "../app";
import type { Difference } from "../data/engine";
import { fixed, withSign } from "../format";
import { memo } from "../memo";
import { type Change, type Comparison, growthText } from "../stacks/comparison";
import { type FunctionSum, functionSums } from "../stacks/functions";
import type { Label } from "../stacks/labels";
import type { View } from "../stacks/view";
import { element } from "./dom";
import { choosing, isChosen, moduleNames, showFunctionMenu } from "./functionActions";
import { functionName } from "./names";
import { type Column, type Rows, Table } from "./table";

const ALL_HIDDEN = "The stacks that have lost all of their frames";

interface Labelled {
  label: Label;
}

/** The name, and then the module. */
function nameColumns<T extends Labelled>(app: App, view: View): Column<T>[] {
  const name = ({ label }: T) => label.short;
  if (view.state.group === "module") return [{ title: "Module", cell: name, order: name }];
  const module = ({ label }: T) => moduleNames(app, label);
  return [
    { title: "Function", cell: (item) => functionName(name(item)), order: name },
    { title: "Module", style: "owner extra", cell: module, order: module },
  ];
}

/** Of something's weight, the parts on and off the CPU. */
export function waitColumns<T>(view: View, weight: (item: T) => number, waiting: (item: T) => number): Column<T>[] {
  if (!view.event.hasWaits) return [];
  return [
    { title: "Total on CPU", style: "number wide minor", cell: (item) => view.amount(weight(item) - waiting(item)) },
    { title: "Total waiting", style: "number wide minor", cell: (item) => view.amount(waiting(item)) },
  ];
}

function functionRows<T extends Labelled>(app: App, view: View, all: T[], columns: Column<T>[]): Rows<T> {
  const searches = view.matches?.problem === "";
  const hides = view.state.hide.length + view.state.hideModule.length > 0;
  const noMatch = `No function of this selection matches the search${hides ? ", apart from any that are hidden" : ""}.`;
  return {
    columns: [...columns, ...nameColumns<T>(app, view)],
    items: searches ? all.filter(({ label }) => view.isMarked(label)) : all,
    search: view.state.search,
    empty: searches ? noMatch : undefined,
    key: ({ label }) => `${label.name} ${label.routines[0]}`,
    tooltip: ({ label }) => `${label.name}\n${label.kind === "group" ? ALL_HIDDEN : moduleNames(app, label)}`,
    isChosen: ({ label }) => label.kind === "function" && label.routines.some((routine) => isChosen(app, routine)),
    choose: ({ label }) => app.change(choosing(app, label)),
    menu: ({ label }, x, y) => showFunctionMenu(app, label, x, y),
  };
}

export function functionTable(app: App): (view: View) => void {
  const table = new Table<FunctionSum>(app, "functions");
  return (view) => {
    const share = (title: string, weight: (sum: FunctionSum) => number): Column<FunctionSum> => ({
      title,
      style: "share",
      cell: (sum) => view.share(weight(sum)),
      bar: (sum) => Math.abs(weight(sum)) / view.whole,
      order: (sum) => Math.abs(weight(sum)),
    });
    const columns: Column<FunctionSum>[] = [
      share("Self", (sum) => sum.own),
      share("Total", (sum) => sum.total),
      { title: "Self cost", style: "number extra", cell: (sum) => view.amount(sum.own) },
      ...waitColumns<FunctionSum>(
        view,
        (sum) => sum.total,
        (sum) => sum.waiting,
      ),
    ];
    table.show(functionRows(app, view, functionSums(view.selection, view.shape, view.labels), columns));
  };
}

/** Red if it grew and blue if it shrank, unless that may be chance. */
function changeCell(text: string, growth: number, isNoise: boolean): HTMLElement {
  const className = isNoise || growth === 0 ? "soft" : growth > 0 ? "bad" : "good";
  return element("span", { className }, text);
}

function changeColumns(comparison: Comparison): Column<Change>[] {
  const differenceOf = memo((change: Change): Difference => comparison.difference(change.sums), 1);
  const cost = (change: Change, side: number) => differenceOf(change).costs[side].mean;
  const growth = (change: Change) => cost(change, 1) - cost(change, 0);
  const isCostNoise = (change: Change) => Math.abs(growth(change)) <= differenceOf(change).noise;
  const isShareNoise = (change: Change) => !differenceOf(change).share_is_significant && !comparison.isExact;
  const shareStyle = comparison.hasCosts ? "number minor" : "number";
  const share = (title: string, side: number): Column<Change> => ({
    title,
    style: `${shareStyle} wide extra`,
    cell: (change) => `${fixed(differenceOf(change).shares[side], 2)}%`,
    order: ({ sums }) => comparison.share(sums, side),
  });
  const shares: Column<Change>[] = [
    share("Share was", 0),
    share("Share is", 1),
    {
      title: "Points",
      style: shareStyle,
      cell: (change) => {
        const points = comparison.points(change.sums);
        // Beside costs, a colour here would call red what only got cheaper more slowly than the rest.
        return changeCell(withSign(fixed(points, 2)), comparison.hasCosts ? 0 : points, isShareNoise(change));
      },
      order: ({ sums }) => comparison.points(sums),
    },
  ];
  const verdict = (isNoise: (change: Change) => boolean): Column<Change> => ({
    title: "Noise",
    style: "share soft",
    cell: (change) => (isNoise(change) ? "noise" : ""),
  });
  if (!comparison.hasCosts) return [...shares, verdict(isShareNoise)];
  const costColumn = (title: string, side: number): Column<Change> => ({
    title,
    style: "number extra",
    cell: (change) => comparison.amount(cost(change, side)),
    order: ({ sums }) => comparison.cost(sums, side),
  });
  const costChange: Column<Change> = {
    title: "Change",
    style: "number",
    cell: (change) => changeCell(growthText(cost(change, 0), cost(change, 1)), growth(change), isCostNoise(change)),
    order: ({ sums }) => comparison.growth(sums),
  };
  const isNoisy = (change: Change) => isCostNoise(change) && differenceOf(change).noise > 0;
  return [costColumn("Before", 0), costColumn("After", 1), costChange, verdict(isNoisy), ...shares];
}

export function comparisonTable(app: App): (view: View) => void {
  const table = new Table<Change>(app, "compare");
  return (view) => {
    const { comparison } = view;
    if (!comparison) return table.show({ columns: [], items: [], empty: view.comparisonProblem() });
    const changes = comparison.changes(view.shape.shown, view.labels, view.state.byTotal);
    table.show(functionRows(app, view, changes, changeColumns(comparison)));
  };
}
