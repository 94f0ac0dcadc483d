// The tabs for which the recording has something. Each id is also that of its panel.

import type { App } from "../app";
import type { TrackKind } from "../data/types";
import type { StackTab, View } from "../stacks/view";
import type { KeysOf } from "../state";
import { CallTree } from "./callTree";
import { byId, element, keyHandler } from "./dom";
import { Flame } from "./flame";
import { comparisonTable, functionTable } from "./functionTables";
import { eventTable, logTable, markTable, sliceTable, threadTable } from "./traceTables";

interface Common {
  title: string;
  search: KeysOf<string>;
  placeholder: string;
}

export type Tab = Common &
  ({ id: StackTab; isOfStacks: true; show(view: View): void } | { id: string; isOfStacks: false; show(): void });

function stackTabs(app: App): Tab[] {
  const { events, comparison } = app.recording.data;
  if (events.length === 0) return [];
  const tab = (id: StackTab, title: string, show: (view: View) => void): Tab => {
    return { id, title, isOfStacks: true, show, search: "search", placeholder: "Search functions by regex" };
  };
  const flame = new Flame(app);
  const tree = new CallTree(app);
  return [
    tab("graph", "Flame graph", (view) => flame.show(view)),
    tab("tree", "Call tree", (view) => tree.show(view)),
    tab("functions", "Functions", functionTable(app)),
    ...(comparison ? [tab("compare", "Comparison", comparisonTable(app))] : []),
  ];
}

function traceTabs(app: App): Tab[] {
  const { tracks, data } = app.recording;
  const has = (kind: TrackKind) => tracks.some((track) => track.kind === kind);
  const hasThreads = tracks.some((track) => track.thread !== undefined);
  const all = [
    [data.marks.length > 0, "marks", "Start-ups and frames", "markSearch", markTable],
    [has("slices"), "slices", "Slices", "sliceSearch", sliceTable],
    [hasThreads, "threads", "Threads", "threadSearch", threadTable],
    [has("log"), "log", "Log", "logSearch", logTable],
    [data.traced.length > 0, "traced", "Events", "eventSearch", eventTable],
  ] as const;
  return all
    .filter(([exists]) => exists)
    .map(([, id, title, search, table]) => {
      return { id, title, search, isOfStacks: false, show: table(app), placeholder: `Search ${title.toLowerCase()}` };
    });
}

/** Whether the recording is a trace, whose stacks are at most those of its slices. */
export function isTrace({ recording }: App): boolean {
  return recording.data.events.every((event) => event.isDerived && !event.hasWaits);
}

export class Tabs {
  private readonly all: Tab[];
  private readonly buttons: HTMLButtonElement[];

  constructor(private readonly app: App) {
    this.all = isTrace(app) ? [...traceTabs(app), ...stackTabs(app)] : [...stackTabs(app), ...traceTabs(app)];
    this.buttons = this.all.map(({ id, title }, at) => {
      const step = (by: number) => () => {
        const next = this.buttons.at((at + by) % this.all.length);
        next?.focus();
        next?.click();
      };
      const onkeydown = keyHandler({ ArrowRight: step(1), ArrowLeft: step(-1) });
      return element("button", { role: "tab", onclick: () => this.open(id), onkeydown }, title);
    });
    byId("tabs").append(...this.buttons);
  }

  private open(id: string): void {
    if (id !== this.current()?.id) this.app.change({ view: id });
  }

  current(): Tab | undefined {
    return this.all.find((tab) => tab.id === this.app.state.view) ?? this.all.at(0);
  }

  show(): void {
    for (const [at, tab] of this.all.entries()) {
      const isOpen = tab === this.current();
      Object.assign(this.buttons[at], { ariaSelected: String(isOpen), tabIndex: isOpen ? 0 : -1 });
      byId(tab.id).hidden = !isOpen;
    }
  }
}
