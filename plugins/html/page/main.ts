// Starting the page, and keeping every part of it in step with the state.

import type { App } from "./app";
import { Engine } from "./data/engine";
import { inflate } from "./data/reader";
import { Recording } from "./data/recording";
import { isSame } from "./memo";
import { View } from "./stacks/view";
import type { State } from "./state";
import { Steps } from "./steps";
import { Timeline } from "./timeline/timeline";
import { type Choice, fromLink, noLink } from "./trace/choice";
import { Controls } from "./ui/controls";
import { byId, enterField, keyHandler, showTip } from "./ui/dom";
import { keepingFocus, trackFocus } from "./ui/focus";
import { FunctionDetails } from "./ui/functionDetails";
import { showHeader } from "./ui/header";
import { ItemDetails } from "./ui/itemDetails";
import { isTrace, Tabs } from "./ui/tabs";

class Page implements App {
  private readonly steps = new Steps(() => this.update());
  private readonly tabs: Tabs;
  private readonly controls: Controls;
  private readonly timeline: Timeline;
  private readonly functionDetails: FunctionDetails;
  private readonly itemDetails: ItemDetails;
  /** The part of the state that anything but the timeline depends on, as it was last shown. */
  private shown: unknown[] = [];

  constructor(readonly recording: Recording) {
    showHeader(recording.data);
    this.tabs = new Tabs(this);
    this.controls = new Controls(this);
    this.timeline = new Timeline(this, isTrace(this));
    this.functionDetails = new FunctionDetails(this);
    this.itemDetails = new ItemDetails(this, (span) => this.timeline.zoomTo(span));
    byId("lower").hidden = false;
    this.listenToKeys();
    trackFocus();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.render();
  }

  get state(): State {
    return this.steps.state;
  }

  change(changes: Partial<State>, gesture?: string): void {
    this.steps.change(changes, gesture);
  }

  endGesture(): void {
    this.steps.endGesture();
  }

  goTo(choice: Choice, changes: Partial<State> = {}): void {
    this.timeline.goTo(choice, changes);
  }

  /** On their tab, the first start-up or frame is explained until anything is chosen or closed. */
  get choice(): Choice | undefined {
    const isImplied = this.state.item.length === 0 && this.tabs.current()?.id === "marks";
    return isImplied ? { mark: this.recording.data.marks[0] } : fromLink(this.recording, this.state.item);
  }

  private dependencies(): unknown[] {
    return Object.values({ ...this.state, window: null, filter: "" });
  }

  private update(): void {
    if (isSame(this.dependencies(), this.shown)) this.timeline.show();
    else this.render();
  }

  render(): void {
    this.shown = this.dependencies();
    showTip();
    keepingFocus(() => {
      const tab = this.tabs.current();
      const view = tab?.isOfStacks ? new View(this.recording, this.state, tab.id) : undefined;
      this.tabs.show();
      if (tab) this.controls.show(tab.search, tab.placeholder, view);
      this.itemDetails.show(this.choice);
      this.functionDetails.show(view);
      if (view) tab?.show(view);
      else if (tab?.isOfStacks === false) tab.show();
      this.timeline.show();
    });
  }

  /** Closes the details, or else clears the selection. */
  private escape(): void {
    if (!byId("details").hidden) this.change({ chosen: "", module: "" });
    else if (!byId("item").hidden) this.change({ item: noLink(this.recording) });
    else this.change({ range: null, zoom: [], thread: "" });
  }

  private listenToKeys(): void {
    const shortcuts = keyHandler({ "/": () => enterField(byId("search")), Escape: () => this.escape() });
    addEventListener("keydown", (event) => {
      const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
      if (!isTyping) shortcuts(event);
    });
  }
}

try {
  const textOf = (id: string) => byId(id).textContent ?? "";
  const [bytes, engine] = await Promise.all([inflate(textOf("numbers")), inflate(textOf("engine")).then(Engine.load)]);
  const page = new Page(new Recording(JSON.parse(textOf("data")), bytes, engine));
  byId("loading").hidden = true;
  page.render();
  byId("loading").remove();
} catch (error) {
  Object.assign(byId("loading"), {
    hidden: false,
    className: "bad",
    textContent: `This page cannot be shown: ${error}`,
  });
  throw error;
}
