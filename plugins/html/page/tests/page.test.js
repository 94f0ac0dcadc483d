import assert from "node:assert/strict";
import { test } from "node:test";
import { byInstruction, costsOf } from "../costs.js";
import { duration, matcher, moment, roundStep } from "../format.js";
import { lanesOf, sliceSums } from "../lanes.js";
import { callTree, functionSums, matchedWeight, neighbours, pathsOf, weigh } from "../paths.js";
import { decode, varints } from "../profile.js";
import { linesAround, SourceFolder } from "../sources.js";
import { defaultState, fromHash, toHash } from "../state.js";

const [MAIN, F, G] = [0, 1, 2];

/** main;f;f;g has 30 at time 10, and main;g has 10 at time 20. In another thread, main;f sleeps from 40 to 100. */
function example() {
  const routine = (name, module) => ({ name, short: name, module, kind: "native" });
  const thread = (tid) => ({ name: "t", pid: 1, tid, process: "p", input: 0, idle: false });
  const slices = { kind: "slices", name: "", unit: "", thread: 0, input: 0, length: 2 };
  const data = {
    inputs: [{}],
    length: 100,
    events: [{ waits: true, hasLength: true }],
    threads: [thread(1), thread(2)],
    functions: [routine("main", "app"), routine("f", "app"), routine("g", "libc")],
    files: ["a.c"],
    counts: { frames: 3, nodes: 5, stacks: 3, samples: 3, tick: 10, scale: 1 },
    rows: [slices],
  };
  const frames = [MAIN, F, G, 0, 0, 0, 1, 2, 3, 16, 32, 48, 0, 0, 0];
  const nodes = [0, 1, 1, 1, 4, 0, MAIN, 0, F, 0, F, 0, G, 0, G];
  const stacks = [6, 2, 5, 0, 0, 1, 0, 0, 0, 0, 0, "S".charCodeAt(0)];
  const samples = [0, 0, 0, 2, 2, 4, 1, 1, 1, 60, 39, 100];
  return decode(data, Uint8Array.from([...frames, ...nodes, ...stacks, ...samples, 0, 10, 7, 40, 30, 7]));
}

function select(change) {
  const [profile, state] = [example(), { ...defaultState(), ...change }];
  const paths = pathsOf(profile, state, 0);
  return { profile, state, paths, weights: weigh(profile, state, paths) };
}

function folded(change) {
  const { profile, paths, weights } = select(change);
  const names = (stack) => Array.from(paths.keys.slice(paths.start[stack], paths.end[stack]), (key) => profile.functions[key].name);
  return Array.from(weights.used, (stack) => `${names(stack).join(";")} ${weights.byStack[stack]}`).join(", ");
}

test("varints go beyond 32 bits, and below zero", () => {
  const reader = varints(Uint8Array.of(128, 128, 128, 128, 128, 1, 3));
  assert.deepEqual([reader.next(), reader.signed()], [2 ** 35, -2]);
});

test("each way of narrowing changes the stacks as it says", () => {
  assert.equal(folded({}), "main;f;f;g 30, main;g 10, main;f 60");
  assert.equal(folded({ focus: [F] }), "f;f;g 30, f 60");
  assert.equal(folded({ hide: [F] }), "main;g 30, main;g 10, main 60");
  assert.equal(folded({ hide: [MAIN, G] }), "f;f 30, [hidden] 10, f 60");
  assert.equal(folded({ collapse: [F] }), "main;f 30, main;g 10, main;f 60");
  assert.equal(folded({ foldRecursion: true, thread: 0 }), "main;f;g 30, main;g 10");
  assert.equal(folded({ group: "module" }), "app;libc 30, app;libc 10, app 60");
  assert.equal(folded({ group: "thread", thread: 1 }), "t 2;main;f 60");
});

test("a range takes only its part of a stretch", () => {
  assert.equal(folded({ range: [15, 50] }), "main;f;f;g 25, main;g 10, main;f 10");
});

test("recursion counts once in totals, calls and matches", () => {
  const { paths, weights } = select({});
  const f = functionSums(paths, weights)[F];
  assert.deepEqual([f.own.weight, f.total.weight, f.total.waiting], [60, 90, 60]);
  assert.deepEqual(neighbours(paths, weights, F, -1), [[MAIN, 90], [F, 30]]);
  assert.equal(matchedWeight(paths, weights, [false, true, false]), 90);
});

test("the bottom-up tree starts from where the time was spent", () => {
  const { paths, weights } = select({});
  const tree = callTree(paths, weights, true);
  const level = (box) => tree.callees(box).map(({ key, weight }) => [key, weight]);
  assert.deepEqual(level(tree.root), [[F, 60], [G, 40]]);
  assert.deepEqual(level(tree.callees(tree.root)[1]), [[F, 30], [MAIN, 10]]);
});

test("a call is charged to the instruction before its return address", () => {
  const { profile, weights } = select({});
  const { lines, addresses } = costsOf(profile, weights, F);
  assert.deepEqual([lines.get("a.c:2").own, lines.get("a.c:2").total], [60, 90]);
  assert.deepEqual(byInstruction([27, 32], addresses), [{ own: 0, total: 30 }, { own: 60, total: 60 }]);
});

test("slices are summed within the range, and lie under their thread", () => {
  const { profile, state } = select({ range: [5, 30] });
  assert.deepEqual(sliceSums(profile, state).map(({ count, total, longest }) => [count, total, longest]), [[2, 15, 10]]);
  assert.equal(lanesOf(profile)[0].title, "t 1");
});

test("the state survives the URL, and a damaged URL gives the defaults", () => {
  const state = { ...defaultState(), search: "a&b=#<", hide: [1, 2], range: [-5, 2 ** 40], invert: true, chosen: 0 };
  assert.deepEqual(fromHash(toHash(state)), state);
  assert.deepEqual(fromHash("#range=9_1&thread=x&hide=&__proto__=1&window=3"), defaultState());
});

test("numbers and searches read as a person would write them", () => {
  assert.deepEqual([942e6, 1.5e6, 999].map(duration), ["0.942 s", "1.50 ms", "999 ns"]);
  assert.deepEqual([moment(1.25e9, 5e7), roundStep(130), roundStep(600)], ["1.25 s", 200, 1000]);
  assert.ok(matcher("^std::.*find")("std::__find_if") && matcher("operator(")("f::operator()"));
});

test("a picked file is the one with the longest ending, and a doubtful one is not shown", async () => {
  const file = (path, text) => ({ webkitRelativePath: path, size: text.length, text: async () => text });
  const folder = new SourceFolder([
    file("mine/src/a.c", "one\r\ntwo\r\n"),
    file("mine/test/a.c", "other\n"),
    file("mine/b.c", "top\n"),
    file("mine/old/b.c", "stale\n"),
  ]);
  const shown = async (path, line) => {
    const { lines, note } = await folder.excerpt(path, [line]);
    return note || lines.map(([, text]) => text).join();
  };
  assert.equal(await shown("/build/src/a.c", 2), "one,two");
  assert.equal(await shown("C:\\build\\b.c", 1), "top");
  assert.match(await shown("/build/lib/a.c", 1), /2 files/);
  assert.match(await shown("/build/src/a.c", 3), /too short/);
  assert.match(await shown("/usr/include/c.h", 1), /not in the folder/);
});

test("lines near each other are shown with all between them", () => {
  assert.deepEqual(linesAround([40, 1, 9], 41), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 37, 38, 39, 40, 41]);
});
