// The details of what is chosen on the timeline. They stay until something else is chosen.

import type { App } from "../app";
import { describeRange, ownTime, sinceStart } from "../clock";
import { processName, threadName } from "../data/recording";
import { extraOf, type Item, labelOf, spanOf } from "../data/track";
import type { Mark, Span } from "../data/types";
import { duration, exactValue } from "../format";
import { isSame } from "../memo";
import { scopeOf } from "../scope";
import { stackDuring } from "../stacks/waits";
import {
  type Choice,
  itemName,
  markName,
  noLink,
  spanOfChoice,
  threadOfChoice,
  toLink,
  wakerChoice,
} from "../trace/choice";
import { namesake, sliceLength, slicesAt, slicesCovering, sliceTracks } from "../trace/slices";
import { endWithoutWaker, reasonOf, stateOf, stateTimes, wakerOf } from "../trace/states";
import { pathSection } from "./causes";
import { button, byId, element } from "./dom";
import {
  describeStates,
  type Fact,
  factList,
  itemLink,
  joined,
  MAX_SLICES_NAMED,
  section,
  threadInProcess,
  threadLink,
} from "./entries";
import { explain } from "./explanation";

const MAX_FLOWS = 50;

interface Details {
  title: string;
  facts: Fact[];
  sections: HTMLElement[];
  buttons?: HTMLElement[];
}

export class ItemDetails {
  private readonly place = byId("item");
  private version: unknown[] = [];

  constructor(
    private readonly app: App,
    private readonly zoomTo: (span: Span) => void,
  ) {}

  private ownerFacts(thread: number | undefined, owner = thread): Fact[] {
    const facts: Fact[] = thread === undefined ? [] : [["Thread", threadLink(this.app, thread)]];
    const process = owner === undefined ? "" : processName(this.app.recording.data.threads[owner]);
    return process ? [...facts, ["Process", process]] : facts;
  }

  private timeFacts(input: number, [start, end]: Span, length = end - start): Fact[] {
    const time = `${ownTime(this.app.recording.data.inputs[input], start)} (${sinceStart(start)} from the start)`;
    return end > start
      ? [
          ["Duration", duration(length)],
          ["Start", time],
        ]
      : [["Time", time]];
  }

  private stateFacts(thread: number | undefined, span: Span): Fact[] {
    const { recording } = this.app;
    if (thread === undefined || !recording.hasScheduling(thread) || span[0] === span[1]) return [];
    return [["States", describeStates(stateTimes(recording, thread, span))]];
  }

  private flowSection(title: string, slices: Item[]): HTMLElement[] {
    const { app } = this;
    const entry = (slice: Item) => {
      const { owner, input } = slice.track;
      const where = owner === undefined ? [] : [" on ", ...threadInProcess(app, owner)];
      return {
        amount: ownTime(app.recording.data.inputs[input], spanOf(slice)[0]),
        text: [itemLink(this.app, slice), ...where],
      };
    };
    const rest = slices.length > MAX_FLOWS ? [{ amount: "", text: [`and ${slices.length - MAX_FLOWS} more`] }] : [];
    return section(title, [...slices.slice(0, MAX_FLOWS).map(entry), ...rest]);
  }

  private ofSlice(slice: Item): Omit<Details, "title"> {
    const { recording } = this.app;
    const { track } = slice;
    const span = spanOf(slice);
    const facts = [
      ...this.timeFacts(track.input, span, sliceLength(recording, slice)),
      ...this.ownerFacts(track.thread, track.owner),
    ];
    if (track.thread === undefined) facts.push(["Track", recording.trackTitle(track)]);
    const [parent] = track.nests ? slicesAt(track, span[0], slice.depth) : [];
    if (parent) facts.push(["Inside", itemLink(this.app, parent)]);
    const pairs: [string, string][] = extraOf(slice) ? JSON.parse(recording.texts.get(extraOf(slice))) : [];
    const listed = element("section", {}, element("h3", {}, "Arguments"), factList(pairs));
    const { causes, effects } = recording.flowsOf(slice);
    const step = (label: string, by: 1 | -1) =>
      button(label, () =>
        this.app.goTo({
          item: namesake(sliceTracks(recording, scopeOf(recording, this.app.state)), slice, by) ?? slice,
        }),
      );
    return {
      facts: [...facts, ...this.stateFacts(track.thread, span)],
      sections: [
        ...(pairs.length > 0 ? [listed] : []),
        ...this.flowSection("Flows from", causes),
        ...this.flowSection("Flows to", effects),
        ...pathSection(this.app, track.thread, span),
      ],
      buttons: [step("Previous of this name", -1), step("Next", 1)],
    };
  }

  private ofState(item: Item): Omit<Details, "title"> {
    const { app } = this;
    const span = spanOf(item);
    const thread = threadOfChoice({ item }) as number;
    const facts = [...this.timeFacts(item.track.input, span), ...this.ownerFacts(thread)];
    if (item.track.kind === "cpu") facts.push(["CPU", String(item.track.cpu)]);
    const slices = slicesCovering(app.recording, thread, span).slice(0, MAX_SLICES_NAMED);
    if (slices.length > 0)
      facts.push([
        "Inside",
        ...joined(
          slices.map((slice) => itemLink(this.app, slice)),
          " < ",
        ),
      ]);
    const stack = stackDuring(app.recording, thread, span, stateOf(item));
    if (stack.length > 0) facts.push(["Stack", element("code", {}, stack.join("\n"))]);
    const reason = reasonOf(app.recording, item);
    if (reason) facts.push(["Blocked in", reason]);
    const wait = item.track.kind === "waits" ? item : app.recording.trackOf(thread, "waits")?.itemAt(span[0] - 1);
    if (!wait) return { facts, sections: [] };
    const waker = wakerOf(wait);
    const woken =
      waker === undefined
        ? [endWithoutWaker(app.recording, wait)]
        : threadInProcess(app, waker, wakerChoice(app.recording, wait));
    facts.splice(1, 0, ["Woken by", ...woken]);
    if (waker === undefined) return { facts, sections: [] };
    const pin = [...new Set([...app.state.pin, ...[thread, waker].map((one) => app.recording.threadIds[one])])];
    return {
      facts,
      sections: item === wait ? pathSection(this.app, thread, span) : [],
      buttons: [button("Pin beside its waker", () => app.change({ pin }))],
    };
  }

  private ofItem(item: Item): Details {
    const { recording } = this.app;
    const { track } = item;
    const title = itemName(recording, item);
    if (track.kind === "slices") return { title, ...this.ofSlice(item) };
    if (track.kind !== "counter" && track.kind !== "log") return { title, ...this.ofState(item) };
    const facts = [...this.timeFacts(track.input, spanOf(item)), ...this.ownerFacts(track.thread, track.owner)];
    if (track.kind === "log")
      return { title: "Log line", facts: [["Message", element("code", {}, title)], ...facts], sections: [] };
    const next = track.row().start[item.at + 1];
    if (next !== undefined) facts.push(["Held for", duration(next - spanOf(item)[0])]);
    return {
      title: recording.trackTitle(track),
      facts: [["Value", exactValue(labelOf(item), track.unit)], ...facts],
      sections: [],
    };
  }

  private ofMark(mark: Mark): Details {
    const span: Span = [mark.start, mark.start + mark.length];
    const thread = mark.thread ?? undefined;
    const [length, start] = this.timeFacts(mark.input, span);
    const isStartup = mark.kind === "Start-up";
    const times = [duration(mark.length), ...(isStartup ? [mark.why] : [])];
    if (mark.initialDisplay) times.push(`${duration(mark.initialDisplay)} to initial display`);
    if (mark.fullDisplay) times.push(`${duration(mark.fullDisplay)} to full display`);
    const facts: Fact[] = [[length[0], times.join(", ")], ...(start ? [start] : [])];
    if (!isStartup) facts.unshift(["Why", mark.why], ["Frame", mark.name]);
    const explained = explain(this.app, mark);
    if (thread !== undefined) facts.push(["Thread", threadLink(this.app, thread)]);
    facts.push(...(explained ? [["States", explained.states] satisfies Fact] : this.stateFacts(thread, span)));
    return { title: markName(mark), facts, sections: explained?.sections ?? pathSection(this.app, thread, span) };
  }

  private ofThread(thread: number): Details {
    const { recording, state } = this.app;
    const span = state.range ?? recording.whole;
    const time = state.range
      ? describeRange(recording.data.inputs, span)
      : "all; drag along the thread to choose a range";
    return {
      title: threadName(recording.data.threads[thread]),
      facts: [...this.ownerFacts(undefined, thread), ["Time", time], ...this.stateFacts(thread, span)],
      sections: pathSection(this.app, thread, span),
    };
  }

  private commonButtons(choice: Choice): HTMLElement[] {
    const { app } = this;
    const span = spanOfChoice(choice);
    if (!span || span[0] === span[1]) return [];
    const thread = "mark" in choice ? undefined : threadOfChoice(choice);
    const narrowing = { range: span, thread: app.recording.threadIds[thread ?? -1] ?? "" };
    return [
      button("Zoom to it", () => ("mark" in choice ? app.goTo(choice) : this.zoomTo(span))),
      button("Select its time", () => app.change({ ...narrowing, item: toLink(app.recording, choice) })),
    ];
  }

  show(choice: Choice | undefined): void {
    const { app } = this;
    // Of a thread with no scheduling there is nothing to say that its title does not.
    this.place.hidden = !choice || ("thread" in choice && !app.recording.hasScheduling(choice.thread));
    const version = [choice && toLink(app.recording, choice), app.state.range, app.state.pin];
    if (!choice || this.place.hidden || isSame(version, this.version)) return;
    const isOther = !isSame(version[0], this.version[0]);
    this.version = version;
    const details =
      "item" in choice
        ? this.ofItem(choice.item)
        : "mark" in choice
          ? this.ofMark(choice.mark)
          : this.ofThread(choice.thread);
    const buttons = [...this.commonButtons(choice), ...(details.buttons ?? [])];
    buttons.push(button("Close", () => app.change({ item: noLink(app.recording) })));
    const heading = element("h2", { tabIndex: -1 }, details.title);
    const head = element("div", { className: "bar" }, heading, element("span", { className: "buttons" }, ...buttons));
    this.place.replaceChildren(head, factList(details.facts), ...details.sections);
    if (isOther) this.place.scrollTop = 0;
  }
}
