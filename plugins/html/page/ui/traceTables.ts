// The tables of a trace. Choosing a row brings it into view on the timeline.

import type { App } from "../app";
import { ownTime } from "../clock";
import { type Recording, threadName } from "../data/recording";
import { extraOf, type Item, isSameItem, labelOf, spanOf, type Track } from "../data/track";
import { ALL_TIME, type Mark, type Span, type Thread } from "../data/types";
import { capitalized, count, duration, plural } from "../format";
import { memo } from "../memo";
import { search } from "../patterns";
import { type Scope, scopeOf } from "../scope";
import { lowerBound } from "../sorted";
import { itemName, threadOfChoice } from "../trace/choice";
import { type SliceSum, sliceSums, sliceTracks } from "../trace/slices";
import { STATES, type StateTimes, stateTimes } from "../trace/states";
import { type Column, Table } from "./table";

const NO_MATCH = "Nothing in this selection matches the search.";

interface Owners {
  thread: string;
  process: string;
}

/** The name of the one thread or process, or else how many there are. */
function describeOwners({ data }: Recording, threads: (number | undefined)[], owners = threads): Owners {
  const known = (indexes: (number | undefined)[]) =>
    [...new Set(indexes)].flatMap((at) => data.threads[at ?? -1] ?? []);
  const own = known(threads);
  const processOf = ({ input, pid, processId }: Thread) => `${input} ${pid} ${processId}`;
  const processes = [...new Map(known(owners).map((thread) => [processOf(thread), thread])).values()];
  return {
    thread: own.length > 1 ? plural(own.length, "thread") : own.map(threadName).join(),
    process: processes.length > 1 ? plural(processes.length, "process") : (processes[0]?.process ?? ""),
  };
}

function ownerNames({ data, threadIds }: Recording, { thread, owner }: Track): string[] {
  return [threadIds[thread ?? -1] ?? "", data.threads[owner ?? -1]?.process ?? ""];
}

function ownerColumns<T>(ownersOf: (item: T) => Owners): Column<T>[] {
  const thread = (item: T) => ownersOf(item).thread;
  const process = (item: T) => ownersOf(item).process;
  return [
    { title: "Thread", style: "owner extra", cell: thread, order: thread },
    { title: "Process", style: "owner extra", cell: process, order: process },
  ];
}

function lengthColumn<T>(title: string, style: string, length: (item: T) => number): Column<T> {
  return { title, style: `number ${style}`, cell: (item) => duration(length(item)), order: length };
}

export function sliceTable(app: App): () => void {
  const { recording } = app;
  const table = new Table<SliceSum>(app, "slices");
  const nameOf = (sum: SliceSum) => recording.texts.get(sum.label);
  const ownersOf = ({ tracks }: SliceSum) => {
    const threads = tracks.map((track) => track.thread);
    return describeOwners(
      recording,
      threads,
      tracks.map((track) => track.owner),
    );
  };
  // A slice is found by its name, or by that of its thread or its process.
  const found = memo((scope: Scope, range: Span | null, term: string) => {
    const tracks = sliceTracks(recording, scope);
    const byName = search(recording.engine, term, sliceSums(recording, tracks, range), (sum) => [nameOf(sum)]);
    if (term === "") return byName;
    const ofOwners = search(recording.engine, term, tracks, (track) => ownerNames(recording, track));
    const named = new Set(byName.map((sum) => sum.label));
    const others = sliceSums(recording, ofOwners, range).filter((sum) => !named.has(sum.label));
    return [...byName, ...others].sort((a, b) => b.total - a.total);
  });
  return () => {
    const { state } = app;
    const choice = app.choice;
    const chosen = choice && "item" in choice && choice.item.track.kind === "slices" ? labelOf(choice.item) : -1;
    table.show({
      columns: [
        lengthColumn("Total", "", (sum) => sum.total),
        lengthColumn("Self", "minor", (sum) => sum.own),
        { title: "Count", style: "share", cell: (sum) => count(sum.count), order: (sum) => sum.count },
        lengthColumn("Longest", "least", (sum) => sum.longest),
        { title: "Slice", cell: nameOf, order: nameOf },
        ...ownerColumns(ownersOf),
      ],
      items: found(scopeOf(recording, state), state.range, state.sliceSearch),
      empty: state.sliceSearch ? NO_MATCH : undefined,
      key: (sum) => String(sum.label),
      tooltip: (sum) => `${nameOf(sum)}\nChoose it to see the longest.`,
      isChosen: (sum) => sum.label === chosen,
      choose: (sum) => app.goTo({ item: sum.longestItem }),
    });
  };
}

interface ThreadRow {
  thread: number;
  times: StateTimes;
}

export function threadTable(app: App): () => void {
  const { recording } = app;
  const { threads } = recording.data;
  const table = new Table<ThreadRow>(app, "threads");
  const busiestFirst = memo((scope: Scope, range: Span | null) => {
    const shown = [...threads.keys()].filter((at) => recording.tracksOf(at).length > 0 && scope.hasThread(at));
    const rows = shown.map((thread) => ({ thread, times: stateTimes(recording, thread, range ?? ALL_TIME) }));
    const isThere = ({ thread, times }: ThreadRow) =>
      !recording.hasScheduling(thread) || STATES.some((name) => times[name] > 0);
    return rows.filter(isThere).sort((a, b) => b.times.running - a.times.running);
  });
  const found = memo((scope: Scope, range: Span | null, term: string) => {
    const textsOf = ({ thread }: ThreadRow) => [threadName(threads[thread]), threads[thread].process];
    return search(recording.engine, term, busiestFirst(scope, range), textsOf);
  });
  return () => {
    const { state } = app;
    // The other threads stay, to be chosen next.
    const scope = scopeOf(recording, { input: state.input, thread: "" });
    const states = STATES.filter((name) => busiestFirst(scope, state.range).some(({ times }) => times[name] > 0));
    const column = (name: keyof StateTimes, at: number) =>
      lengthColumn<ThreadRow>(capitalized(name), ["", "extra"][at] ?? "minor", ({ times }) => times[name]);
    const [name, process] = ownerColumns<ThreadRow>(({ thread }) => describeOwners(recording, [thread]));
    const choice = app.choice;
    table.show({
      columns: [...states.map(column), { ...name, style: "" }, { ...process, style: "extra soft" }],
      items: found(scope, state.range, state.threadSearch),
      empty: state.threadSearch ? NO_MATCH : undefined,
      key: ({ thread }) => String(thread),
      isChosen: ({ thread }) => choice !== undefined && thread === threadOfChoice(choice),
      choose: ({ thread }) => app.goTo({ thread }, { thread: recording.threadIds[thread] }),
    });
  };
}

export function logTable(app: App): () => void {
  const { recording } = app;
  const table = new Table<Item>(app, "log");
  const ownersOf = (line: Item) => describeOwners(recording, [line.track.thread]);
  const inOrder = memo((scope: Scope, [from, to]: Span) => {
    const lines = [];
    for (const track of recording.tracks.filter((one) => one.kind === "log" && scope.hasTrack(one))) {
      const { start } = track.row();
      for (let at = lowerBound(start, from); start[at] < to; at++) lines.push({ track, depth: 0, at, time: start[at] });
    }
    return lines.sort((a, b) => a.time - b.time);
  });
  const found = memo((scope: Scope, range: Span, term: string) => {
    const textsOf = (line: Item) => [itemName(recording, line), ...ownerNames(recording, line.track)];
    return search<Item>(recording.engine, term, inOrder(scope, range), textsOf);
  });
  return () => {
    const { state } = app;
    const choice = app.choice;
    const chosen = choice && "item" in choice ? choice.item : undefined;
    const time = (line: Item) => ownTime(recording.data.inputs[line.track.input], spanOf(line)[0]);
    table.show({
      columns: [
        { title: "Time", style: "time", cell: time },
        ...ownerColumns(ownersOf),
        { title: "Message", style: "code", cell: (line) => itemName(recording, line) },
      ],
      items: found(scopeOf(recording, state), state.range ?? ALL_TIME, state.logSearch),
      empty: state.logSearch ? NO_MATCH : undefined,
      key: (line) => `${line.track.id} ${line.at}`,
      decorate: (line, row) => row.classList.toggle("bad", "EF".includes(String.fromCharCode(extraOf(line)))),
      isChosen: (line) => isSameItem(line, chosen),
      choose: (item) => app.goTo({ item }),
    });
  };
}

export function markTable(app: App): () => void {
  const { recording } = app;
  const { marks, inputs } = recording.data;
  const table = new Table<Mark>(app, "marks");
  const ownersOf = (mark: Mark) => ({
    ...describeOwners(recording, [mark.thread ?? undefined]),
    process: mark.process,
  });
  const nameOf = (mark: Mark) => `${mark.kind}: ${mark.why}`;
  const found = memo((scope: Scope, [from, to]: Span, term: string) => {
    const isSelected = ({ input, thread, start, length }: Mark) => {
      const isOfThread = scope.thread === undefined || scope.thread === thread;
      return isOfThread && scope.isOfChoice(input, thread ?? undefined) && start < to && start + length > from;
    };
    const textsOf = (mark: Mark) => [nameOf(mark), mark.name, ...Object.values(ownersOf(mark))];
    return search(recording.engine, term, marks.filter(isSelected), textsOf);
  });
  return () => {
    const { state } = app;
    const choice = app.choice;
    const time = (mark: Mark) => ownTime(inputs[mark.input], mark.start);
    table.show({
      columns: [
        lengthColumn("Duration", "", (mark) => mark.length),
        { title: "Start", style: "time minor", cell: time, order: (mark) => -mark.start },
        { title: "What", cell: nameOf, order: nameOf },
        ...ownerColumns(ownersOf),
      ],
      items: found(scopeOf(recording, state), state.range ?? ALL_TIME, state.markSearch),
      empty: state.markSearch ? NO_MATCH : undefined,
      key: (mark) => `${mark.kind} ${mark.process} ${mark.start}`,
      tooltip: (mark) => `${nameOf(mark)}\n${mark.process}`,
      isChosen: (mark) => choice !== undefined && "mark" in choice && choice.mark === mark,
      choose: (mark) => app.goTo({ mark }),
    });
  };
}

export function eventTable(app: App): () => void {
  const { traced, filters } = app.recording.data;
  const table = new Table<(typeof traced)[number]>(app, "traced");
  const scope = filters ? `with ${filters}` : "in the whole recording";
  return () =>
    table.show({
      columns: [
        { title: "Count", style: "number", cell: (kind) => count(kind.count) },
        { title: `Event, ${scope}`, cell: (kind) => kind.name, order: (kind) => kind.name },
      ],
      items: search(app.recording.engine, app.state.eventSearch, traced, (kind) => [kind.name]),
      empty: NO_MATCH,
    });
}
