// The line that says what a tab about stacks adds up to.

import { timeOption } from "../clock";
import { capitalized, plural } from "../format";
import { isSame } from "../memo";
import { rangeOfSamples } from "../stacks/select";
import type { View } from "../stacks/view";

function ofComparison({ comparison, pair, tab }: View): string[] {
  if (!comparison) return [];
  const [before, after] = comparison.sides.names;
  const colours = `Red grew and blue shrank, by ${comparison.hasCosts ? "cost in one run" : "share"}.`;
  const note = pair?.note && pair.events[0] !== pair.events[1] ? `${capitalized(pair.note)}.` : "";
  return [`From ${before} to ${after}.`, comparison.headline(), note, tab === "graph" ? colours : ""];
}

function ofSelection(view: View): string[] {
  const { event, selection, recording, scope } = view;
  const weight = view.amount(selection.total("weight"));
  // The rows of these events are stretches of time or amounts, whose number says nothing.
  const hasSamples = !event.isDerived && !event.holdsAmounts;
  const parts = hasSamples ? [plural(selection.total("samples"), "sample")] : [];
  const isTally = hasSamples && selection.total("samples") * recording.data.scale === selection.total("weight");
  if (!isTally) parts.push(hasSamples && event.unit !== "count" ? weight : `${event.name}: ${weight}`);
  if (event.hasWaits) parts.push(`${view.amount(selection.total("waiting"))} of it waiting`);
  const nesting = new Set(recording.tracks.filter(({ kind }) => kind === "slices").map((track) => track.nests));
  if (event.isDerived && !event.hasWaits && nesting.size === 2) parts.push("without the asynchronous ones");
  if (recording.data.comparison && scope.choice === undefined && scope.thread === undefined) {
    parts.push("in all runs of both sides");
  }
  return parts;
}

function ofSearch(view: View): string[] {
  const matches = view.matchedNodes();
  if (!matches) return [];
  const modules = view.matchedModules().filter(Boolean).length;
  if (modules > 0 && !view.matches?.flags.includes(true)) return [`${plural(modules, "module")} matched`];
  if (!view.matches?.flags.includes(true)) return ["no function matches; case matters, unless (?i) comes first"];
  if (view.comparison) {
    const shares = view.comparison.sharesMatched(matches);
    return [`${shares[0]} matched before, and ${shares[1]} after.`];
  }
  return [`${view.share(view.selection.weightMatched(matches))} matched`];
}

export function summaryOf(view: View): string {
  const { recording, state } = view;
  const range = rangeOfSamples(recording, state.range);
  const widened =
    range && !isSame(range, state.range) ? [`samples of ${timeOption(recording.data.inputs, range)}`] : [];
  const parts = [...(view.comparison ? ofComparison(view) : ofSelection(view)), ...widened, ...ofSearch(view)];
  return parts.filter((part) => part !== "").join(view.comparison ? " " : ", ");
}
