// The bar above the tabs' panels: the search, the choices, and a chip for whatever narrows the views.

import type { App } from "../app";
import { describeRange } from "../clock";
import { matchFunctions, matchModules, nameIn } from "../patterns";
import { ALL_INPUTS, inputChoices, scopeOf } from "../scope";
import type { View } from "../stacks/view";
import { defaultState, type KeysOf, type State } from "../state";
import { button, byId, type Content } from "./dom";
import { adding } from "./functionActions";
import { summaryOf } from "./summary";

/** Typing is one step of the history until it pauses or ends. Pasting or clearing is a step of its own. */
export function connectTextField(app: App, field: HTMLInputElement, keyOf: () => KeysOf<string>): void {
  field.oninput = () => {
    const key = keyOf();
    if (Math.abs(field.value.length - app.state[key].length) > 1) app.endGesture();
    app.change({ [key]: field.value }, key);
  };
  field.onchange = () => app.endGesture();
}

export function setText(field: HTMLInputElement, text: string): void {
  if (field.value !== text) field.value = text;
}

export class Controls {
  private searchKey: KeysOf<string> = "search";

  constructor(private readonly app: App) {
    const { recording } = app;
    const choices = inputChoices(recording);
    byId("input").append(new Option(recording.data.comparison ? "Both sides" : "All inputs", ALL_INPUTS));
    for (const name of choices) byId("input").append(new Option(name, name));
    for (const { name } of recording.data.events) byId("event").append(new Option(name, name));
    for (const key of ["event", "group"]) byId(key).onchange = () => app.change({ [key]: byId(key).value });
    byId("input").onchange = () => app.change({ input: byId("input").value, thread: "" });
    for (const key of ["byTotal", "withIdle"]) byId(key).onchange = () => app.change({ [key]: byId(key).checked });
    byId("invert").onchange = () => app.change({ invert: byId("invert").checked, zoom: [], path: [] });
    connectTextField(app, byId("search"), () => this.searchKey);
    byId("focus-matches").onclick = () => app.change({ ...adding(app, "focus", app.state.search), search: "" });
    byId("hide-matches").onclick = () => app.change({ ...adding(app, "hide", app.state.search), search: "" });
    byId("reset").onclick = () => app.change({ ...defaultState(), view: app.state.view, pin: app.state.pin });
  }

  /** A function's short name, a module's file, or the pattern as it was typed. */
  private describePattern(key: keyof State, pattern: string): string {
    const { recording } = this.app;
    const { problem } = (key === "hideModule" ? matchModules : matchFunctions)(recording, pattern);
    const name = nameIn(pattern);
    if (problem) return `${pattern} (${problem})`;
    if (name === undefined) return pattern;
    const known = key === "hideModule" ? recording.data.modules.find(({ path }) => path === name)?.name : undefined;
    return known ?? recording.data.functions.find((routine) => routine.name === name)?.short ?? name;
  }

  private chips(view: View | undefined): Content[] {
    const { app } = this;
    const { state, recording } = app;
    const chips: Content[] = [];
    const add = (text: string, undo: Partial<State>) =>
      chips.push(
        Object.assign(
          button(`✕ ${text}`, () => app.change(undo)),
          { title: `${text}\nClick to undo it.` },
        ),
      );
    if (state.range) add(describeRange(recording.data.inputs, state.range), { range: null });
    const unused = view?.tab === "compare" ? " (a comparison is of all threads)" : "";
    const remark = scopeOf(recording, state).thread === undefined ? " (not on this page)" : unused;
    if (state.thread) add(state.thread + remark, { thread: "" });
    if (!view) return chips;
    const zoomed = view.tab === "graph" ? view.tree().follow(state.zoom).slice(1).at(-1) : undefined;
    if (zoomed) add(`zoom ${zoomed.label.short}`, { zoom: [] });
    if (state.root) add(`root ${this.describePattern("root", state.root)}`, { root: "" });
    const verbs = {
      focus: "focus",
      ignore: "drop",
      hide: "hide",
      hideModule: "hide module",
      collapse: "collapse",
    } as const;
    for (const key of Object.keys(verbs) as (keyof typeof verbs)[]) {
      for (const pattern of state[key]) {
        add(`${verbs[key]} ${this.describePattern(key, pattern)}`, {
          [key]: state[key].filter((one) => one !== pattern),
        });
      }
    }
    if (state.collapseRecursion) add("collapse recursion", { collapseRecursion: false });
    return chips;
  }

  private showChoices(view: View): void {
    const { state, recording, tab } = view;
    const idle = view.event.hasWaits ? recording.data.threads.filter((thread) => thread.isIdle).length : 0;
    const isTree = tab === "graph" || tab === "tree";
    byId("event").value = view.event.name;
    byId("group").value = isTree || state.group === "module" ? state.group : "";
    for (const option of byId("group").querySelectorAll<HTMLElement>("[value=process], [value=thread]")) {
      option.hidden = !isTree;
    }
    for (const key of ["invert", "byTotal", "withIdle"] as const) byId(key).checked = state[key];
    byId("inversion").hidden = !isTree;
    byId("totals").hidden = tab !== "compare";
    byId("idle").hidden = idle === 0;
    byId("idle-count").textContent = String(idle);
  }

  /** `view` is that of a tab about stacks. */
  show(searchKey: KeysOf<string>, placeholder: string, view: View | undefined): void {
    const { state, recording } = this.app;
    const choices = inputChoices(recording);
    const problem = view?.matches?.problem ?? "";
    this.searchKey = searchKey;
    setText(byId("search"), state[searchKey]);
    Object.assign(byId("search"), { placeholder, ariaInvalid: String(problem !== "") });
    byId("search-problem").textContent = problem && `Not a regular expression: ${problem}. A \\ makes a sign plain.`;
    byId("matches").hidden = !view?.matches?.flags.includes(true);
    byId("input").hidden = choices.length < 2 || view?.tab === "compare";
    byId("input").value = choices[scopeOf(recording, state).choice ?? -1] ?? ALL_INPUTS;
    byId("sampled").hidden = !view;
    byId("summary").textContent = view ? summaryOf(view) : "";
    byId("narrowings").replaceChildren(...this.chips(view));
    if (view) this.showChoices(view);
  }
}
