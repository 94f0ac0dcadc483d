// The chosen function: its weight, its callers and callees, and its code.

import type { App } from "../app";
import { memo } from "../memo";
import { type Cost, functionCosts } from "../stacks/costs";
import type { View } from "../stacks/view";
import { Code } from "./code";
import { byId } from "./dom";
import { choosingRoutine, moduleOf, showFunctionMenu } from "./functionActions";
import { functionName } from "./names";
import { Table } from "./table";

type Call = [routine: number, cost: Cost];

const heaviestFirst = memo(
  (calls: Map<number, Cost>) => [...calls].sort((a, b) => Math.abs(b[1].total) - Math.abs(a[1].total)),
  4,
);

export class FunctionDetails {
  private readonly callers: Table<Call>;
  private readonly callees: Table<Call>;
  private readonly code: Code;

  constructor(private readonly app: App) {
    const ROWS = 15;
    this.callers = new Table(app, "callers", ROWS);
    this.callees = new Table(app, "callees", ROWS);
    this.code = new Code(app);
    byId("close").onclick = () => app.change({ chosen: "", module: "" });
    byId("chosen-module").onchange = () => app.change({ module: byId("chosen-module").value });
  }

  /** The functions of the chosen name. A link may have either of its forms. */
  private namesakes(): number[] {
    const { chosen } = this.app.state;
    const all = chosen ? [...this.app.recording.data.functions.entries()] : [];
    const exact = all.filter(([, { name }]) => name === chosen);
    return (exact.length > 0 ? exact : all.filter(([, { short }]) => short === chosen)).map(([routine]) => routine);
  }

  private menu(view: View, routine: number, x: number, y: number): void {
    showFunctionMenu(this.app, view.labels.all[view.labels.ofRoutine[routine]], x, y, [routine]);
  }

  private showCalls(view: View, table: Table<Call>, title: string, calls: Map<number, Cost>): void {
    const { app } = this;
    const { functions } = app.recording.data;
    table.show({
      columns: [
        { title: "Share", style: "share", cell: ([, cost]) => view.share(cost.total) },
        { title, cell: ([routine]) => functionName(functions[routine].short ?? functions[routine].name) },
      ],
      items: heaviestFirst(calls),
      empty: "None.",
      key: ([routine]) => String(routine),
      tooltip: ([routine]) => `${functions[routine].name}\n${moduleOf(app, routine).name}`,
      choose: ([routine]) => app.change(choosingRoutine(app, routine)),
      menu: ([routine], x, y) => this.menu(view, routine, x, y),
    });
  }

  /** With no view, they are hidden. */
  show(tabView: View | undefined): void {
    const { app } = this;
    const namesakes = tabView ? this.namesakes() : [];
    byId("details").hidden = namesakes.length === 0;
    if (!tabView || namesakes.length === 0) return;
    const routine = namesakes.find((one) => moduleOf(app, one).path === app.state.module) ?? namesakes[0];
    const { view, side } = tabView.ofFunction(routine);
    const costs = functionCosts(app.recording, view.selection, view.shape, routine);
    const { name, short = name } = app.recording.data.functions[routine];
    const isOther = byId("chosen").title !== name;
    Object.assign(byId("chosen"), { textContent: short, title: name });
    byId("whole-name").textContent = short === name ? "" : name;
    if (isOther) queueMicrotask(() => byId("chosen").scrollIntoView({ block: "nearest" }));
    const shares = `self ${view.share(costs.whole.own)}, total ${view.share(costs.whole.total)}`;
    byId("chosen-cost").textContent = side === undefined ? shares : `in ${side}: ${shares}`;
    const modules = byId("chosen-module");
    modules.hidden = namesakes.length < 2;
    modules.replaceChildren(...namesakes.map((one) => new Option(moduleOf(app, one).path)));
    modules.value = moduleOf(app, routine).path;
    byId("actions").onclick = () => {
      const { left, bottom } = byId("actions").getBoundingClientRect();
      this.menu(view, routine, left, bottom);
    };
    this.showCalls(view, this.callers, "Called by", costs.callers);
    this.showCalls(view, this.callees, "Calls", costs.callees);
    this.code.show(view, routine, costs.lines);
  }
}
