// What needs no browser. The views are held against the command line in tests/tools/page.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ownTime, timeOption } from "../clock";
import { Reader } from "../data/reader";
import { Windows } from "../data/windows";
import { duration, percent, roughValue } from "../format";
import { exactly, nameIn } from "../patterns";
import { lowerBound } from "../sorted";
import { Selection } from "../stacks/selection";
import { HIDDEN, IS_ROOT, Places } from "../stacks/shape";
import { totalSums } from "../stacks/sums";
import { defaultState, fromHash, toHash } from "../state";
import { linesAround, SourceFolder } from "../ui/sources";

test("varints go beyond 32 bits, and below zero", () => {
  const reader = new Reader(Uint8Array.of(128, 128, 128, 128, 128, 1, 3, 129, 128, 128, 128, 128, 1), 0);
  assert.deepEqual([reader.next(), reader.signed(), reader.signed()], [2 ** 35, -2, -(2 ** 34) - 1]);
});

test("a search of rising numbers finds what a walk finds, from anywhere and within any limit", () => {
  const values = Int32Array.of(1, 3, 3, 3, 4, 8, 9, 9, 15, 20, 21);
  for (let limit = 0; limit <= values.length; limit++) {
    for (let low = 0; low <= limit; low++) {
      for (let wanted = 0; wanted < 23; wanted++) {
        const walked = values.findIndex((value, at) => at >= low && at < limit && value >= wanted);
        assert.equal(lowerBound(values, wanted, low, limit), walked < 0 ? limit : walked);
      }
    }
  }
});

test("a label's total is the weight of the selected stacks that show it, however often", () => {
  // The stacks, in the tree's order: none, a, a;b;a, the same again, a;b;c and c;c;c.
  const nodes = {
    frame: Uint16Array.of(3, 0, 1, 0, 2, 2, 2, 2),
    end: Int32Array.of(8, 5, 5, 4, 5, 8, 8, 8),
    firstStack: Int32Array.of(0, 1, 2, 2, 4, 5, 5, 5, 6),
  };
  const profile = { nodes, stacks: { node: Int32Array.of(0, 1, 3, 3, 4, 7) }, traits: 0 };
  const labels = { all: ["a", "b", "c", "[hidden]"], ofFrame: Int32Array.of(0, 1, 2, 3), hidden: 3 };
  const running = Float64Array.of(0, 1, 3, 7, 15, 31, 63);
  const all = new Selection(profile, Int32Array.of(0, 1, 2, 3, 4, 5), profile.stacks.node, running, running);
  const totals = (selection, shown) => {
    const { sums, hits } = totalSums(selection, shown, labels, selection.running("weight"));
    return Array.from(sums, (sum, at) => (hits[at] ? sum : null));
  };
  assert.deepEqual(totals(all), [30, 28, 48, 1]);
  assert.deepEqual(totals(all.pick(Int32Array.of(1, 3))), [10, 8, null, null]);
  const fromB = { inPlaceOf: (node) => [0, 0, 2, 3, 4, 0, 0, 0][node] };
  assert.deepEqual(totals(all, fromB), [12, 28, 16, 35]);
});

test("a hidden node's place goes to its nearest caller that is shown, by walking and then by the table", () => {
  // One stack, b;a;b;b, in which b is hidden.
  const nodes = {
    frame: Uint16Array.of(2, 1, 0, 1, 1),
    parent: Int32Array.of(0, 0, 1, 2, 3),
    end: new Int32Array(5).fill(5),
  };
  const places = new Places(nodes, Uint8Array.of(IS_ROOT, IS_ROOT | HIDDEN), Int32Array.of(0, 1, 2));
  const all = () => [0, 1, 2, 3, 4].map((node) => places.inPlaceOf(node));
  assert.deepEqual([all(), all(), all()], new Array(3).fill([0, 0, 2, 2, 2]));
});

test("time that the filters left out does not pass", () => {
  const windows = new Windows([10, 20, 50, 70]);
  assert.deepEqual(
    [0, 15, 30, 60, 99].map((time) => windows.passedBefore(time)),
    [0, 5, 10, 20, 30],
  );
});

test("the state survives the URL, and a damaged URL gives the defaults", () => {
  const state = { ...defaultState(), search: "a&b=#<", hide: ["^a,b$", ""], range: [10e9, 2 ** 48 + 1], invert: true };
  assert.deepEqual(fromHash(toHash(state)), state);
  assert.deepEqual(fromHash("#range=9..1&invert=x&__proto__=1&window=3"), defaultState());
});

test("numbers keep their precision, have units, and are rounded as on the command line", () => {
  assert.deepEqual([106_506_000, 1.5e6, 999, 2e9].map(duration), ["106.5 ms", "1.50 ms", "999 ns", "2.000 s"]);
  assert.deepEqual(
    [1, 3, -1].map((part) => percent(part, 32)),
    ["3.12%", "9.38%", "-3.12%"],
  );
  const values = [roughValue(1_803_000, "kHz"), roughValue(52_428_800, "bytes"), roughValue(0.25, "W")];
  assert.deepEqual(values, ["1.803 GHz", "52.43 MB", "0.25 W"]);
});

test("a recording's own time has all of its digits, even since 1970 and below zero", () => {
  const since1970 = { origin: "1798000000123456789", times: [0, 9] };
  assert.equal(ownTime(since1970, 1000), "1798000000.123457s");
  assert.equal(timeOption([since1970], [211, 212]), "@1798000000.123457s..1798000000.123457001s");
  assert.equal(timeOption([{ origin: "-2000000", times: [0, 9] }], [0, 3e6]), "@-0.002000s..0.001000s");
  assert.equal(timeOption([since1970, { origin: "5", times: [0, 9] }], [0, 3e6]), "0.000000s..0.003000s");
});

test("a name becomes a pattern of just itself, and back", () => {
  const name = "operator()[a\\b]<T*>{$}";
  assert.ok(new RegExp(exactly([name])).test(name) && !new RegExp(exactly([name])).test(`x${name}`));
  assert.deepEqual([nameIn(exactly([name])), nameIn("^a.*$")], [name, undefined]);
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
