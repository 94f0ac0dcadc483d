// Starting the page, its controls, and keeping every view in step with the URL.

/** @import {Profile} from "./profile.js" */
/** @import {Change, State} from "./state.js" */
/** @import {View} from "./view.js" */
import { connectSourceFolder, showDetails } from "./details.js";
import { byId, element, keyHandler } from "./dom.js";
import { showFlame } from "./flame.js";
import { moment } from "./format.js";
import { matchedWeight } from "./paths.js";
import { decode, inflate, threadName } from "./profile.js";
import { defaultState, fromHash, toHash } from "./state.js";
import { showComparison, showFunctions, showLog, showSlices, showThreads, showTraced, showTree } from "./tables.js";
import { Timeline } from "./timeline.js";
import { viewMaker } from "./view.js";

/** The tabs for which the profile has something. Each id is also that of its panel. */
function tabsOf(/** @type {Profile} */ profile) {
  const has = (/** @type {string} */ kind) => profile.rows.some((row) => row.kind === kind);
  const sampled = profile.events.length > 0;
  const tabs = [
    { id: "graph", title: "Flame graph", show: showFlame, sampled, exists: sampled },
    { id: "tree", title: "Call tree", show: showTree, sampled, exists: sampled },
    { id: "functions", title: "Functions", show: showFunctions, sampled, exists: sampled },
    { id: "compare", title: "Comparison", show: showComparison, sampled, exists: sampled && profile.inputs.length === 2 },
    { id: "slices", title: "Slices", show: showSlices, exists: has("slices") },
    { id: "threads", title: "Threads", show: showThreads, exists: has("runs") },
    { id: "log", title: "Log", show: showLog, exists: has("log") },
    { id: "traced", title: "Events", show: showTraced, exists: profile.traced.length > 0 },
  ];
  return tabs.filter((tab) => tab.exists);
}

function showHeader(/** @type {Profile} */ profile) {
  for (const { text, matters } of profile.findings) byId(matters ? "problems" : "remarks").append(element("li", {}, text));
  byId("all-remarks").hidden = profile.findings.every((finding) => finding.matters);
  for (const input of profile.inputs) {
    for (const [key, value] of [["input", input.name], ...input.facts]) {
      byId("facts").append(element("dt", {}, key), element("dd", {}, value));
    }
  }
}

function connectControls(/** @type {Profile} */ profile, /** @type {Change} */ change) {
  const options = (/** @type {{name: string}[]} */ named) => named.map(({ name }, index) => new Option(name, String(index)));
  byId("event").append(...options(profile.events));
  byId("input").append(...options(profile.inputs));
  byId("input").hidden = profile.inputs.length < 2;
  for (const key of ["event", "input"]) byId(key).onchange = () => change({ [key]: Number(byId(key).value), zoom: [] });
  for (const key of ["invert", "withIdle"]) byId(key).onchange = () => change({ [key]: byId(key).checked, zoom: [] });
  byId("assembly").onchange = () => change({ assembly: byId("assembly").checked });
  byId("group").onchange = () => change({ group: byId("group").value, zoom: [] });
  // A search is one step of the history, however many letters it has.
  byId("search").oninput = () => change({ search: byId("search").value }, fromHash(location.hash).search !== "");
  byId("reset").onclick = () => change({ ...defaultState(), view: fromHash(location.hash).view });
  byId("close").onclick = () => change({ chosen: -1 });
  const shortcuts = keyHandler({ "/": () => byId("search").focus(), Escape: () => change({ range: [], zoom: [], thread: -1 }) });
  onkeydown = (event) => event.target === byId("search") || shortcuts(event);
}

/** Whatever narrows the views, each with the change that undoes it. */
function narrowings(/** @type {View} */ { profile, state }) {
  /** @type {[string, Partial<State>][]} */
  const found = [];
  if (state.range.length) found.push([`${moment(state.range[0])} to ${moment(state.range[1])}`, { range: [] }]);
  if (profile.threads[state.thread]) found.push([threadName(profile.threads[state.thread]), { thread: -1 }]);
  for (const verb of /** @type {const} */ (["focus", "hide", "collapse"])) {
    for (const key of state[verb]) {
      found.push([`${verb} ${profile.functions[key]?.short}`, { [verb]: state[verb].filter((other) => other !== key) }]);
    }
  }
  if (state.foldRecursion) found.push(["collapse recursion", { foldRecursion: false }]);
  return found;
}

function summary(/** @type {View} */ view) {
  const { all, count } = view.weights;
  const parts = [`${count} samples`, view.amount(all.weight)];
  if (view.hasWaits) parts.push(`${view.amount(all.waiting)} of it waiting (blue)`);
  if (view.compares) parts.push(`${view.amount(all.before)} before and ${view.amount(all.weight - all.before)} after (red grew)`);
  if (view.state.search) parts.push(`${view.share(matchedWeight(view.paths, view.weights, view.marked))} matched`);
  return parts.join(", ");
}

function showControls(/** @type {View} */ view, /** @type {boolean} */ isSampled) {
  const { state, profile } = view;
  byId("sampled").hidden = !isSampled;
  byId("summary").textContent = isSampled ? summary(view) : "";
  byId("event").value = String(view.event);
  byId("input").value = String(state.input);
  byId("group").value = state.group;
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("invert").checked = state.invert;
  byId("withIdle").checked = state.withIdle;
  const idle = view.hasWaits ? profile.threads.filter((thread) => thread.idle).length : 0;
  byId("idle").hidden = idle === 0;
  byId("idle-count").textContent = String(idle);
  const chip = (/** @type {[string, Partial<State>]} */ [text, undo]) =>
    element("button", { title: "Undo this", onclick: () => view.change(undo) }, `✕ ${text}`);
  byId("narrowings").replaceChildren(...narrowings(view).map(chip));
}

function startPage(/** @type {Profile} */ profile) {
  /** @type {Change} */
  const change = (changed, replace = false) => {
    const hash = toHash({ ...fromHash(location.hash), ...changed });
    if (hash === toHash(fromHash(location.hash))) return;
    history[replace ? "replaceState" : "pushState"](null, "", hash);
    // No other view depends on where the timeline is.
    if (Object.keys(changed).join() !== "window") render();
  };
  const [tabs, timeline, viewOf] = [tabsOf(profile), new Timeline(profile, change), viewMaker(profile, change)];
  const buttons = tabs.map(({ id, title }) => element("button", { role: "tab", onclick: () => change({ view: id }) }, title));
  function render() {
    const view = viewOf(fromHash(location.hash));
    const open = tabs.find((tab) => tab.id === view.state.view) ?? tabs.at(0);
    for (const [index, tab] of tabs.entries()) {
      buttons[index].ariaSelected = String(tab === open);
      byId(tab.id).hidden = tab !== open;
    }
    showControls(view, open?.sampled ?? false);
    timeline.show(view.state);
    open?.show(view);
    showDetails(view, open?.sampled ?? false);
  }
  byId("tabs").append(...buttons);
  showHeader(profile);
  connectControls(profile, change);
  connectSourceFolder(render);
  onpopstate = onresize = matchMedia("(prefers-color-scheme: dark)").onchange = render;
  render();
}

startPage(decode(JSON.parse(byId("data").textContent ?? ""), await inflate(byId("numbers").textContent ?? "")));
byId("loading").remove();
