// What can be done with a function or a module, wherever it is shown.

import type { App } from "../app";
import type { Module } from "../data/types";
import { exactly } from "../patterns";
import type { Label } from "../stacks/labels";
import type { State } from "../state";
import { type MenuEntry, showMenu } from "./dom";

export function moduleOf({ recording: { data } }: App, routine: number): Module {
  return data.modules[data.functions[routine].module];
}

/** The names of the modules of some functions. */
export function moduleNames(app: App, label: Label, routines = label.routines): string {
  return label.kind === "function" ? [...new Set(routines.map((one) => moduleOf(app, one).name))].join(", ") : "";
}

/** What opens the details of the first of a label's functions, or closes them if it is of none. */
export function choosing(app: App, label: Label, routines = label.routines): Partial<State> {
  if (label.kind !== "function") return { chosen: "", module: "" };
  return choosingRoutine(app, routines[0]);
}

export function choosingRoutine(app: App, routine: number): Partial<State> {
  return { chosen: app.recording.data.functions[routine].name, module: moduleOf(app, routine).path };
}

export function isChosen(app: App, routine: number): boolean {
  const { chosen, module } = app.state;
  return app.recording.data.functions[routine].name === chosen && moduleOf(app, routine).path === module;
}

export function adding(
  app: App,
  key: "focus" | "hide" | "hideModule" | "ignore" | "collapse",
  pattern: string,
): Partial<State> {
  return { [key]: [...new Set([...app.state[key], pattern])] };
}

export function showFunctionMenu(app: App, label: Label, x: number, y: number, routines = label.routines): void {
  if (label.kind === "group") return;
  const entry = (text: string, changes: Partial<State>): MenuEntry => [text, () => app.change(changes)];
  const module = moduleOf(app, routines[0]);
  const hideModule = entry(`Hide all of ${module.name}`, adding(app, "hideModule", exactly([module.path])));
  if (label.kind === "module") return showMenu(label.name, [hideModule], x, y);
  const pattern = exactly(label.routines.map((routine) => app.recording.data.functions[routine].name));
  const entries = [
    entry("Show callers, callees and source", choosing(app, label, routines)),
    entry("Focus on it", adding(app, "focus", pattern)),
    entry("Make it the root", { root: pattern, zoom: [] }),
    entry("Drop its samples", adding(app, "ignore", pattern)),
    entry("Hide it", adding(app, "hide", pattern)),
    hideModule,
    entry("Collapse what it calls", adding(app, "collapse", pattern)),
    entry("Collapse recursion", { collapseRecursion: true }),
  ];
  showMenu(label.name, entries, x, y);
}
