// The flame graph, with its root at the top.

/** @import {Box} from "./paths.js" */
/** @import {View} from "./view.js" */
import { byId, hashOf, keyHandler, prepareCanvas } from "./dom.js";
import { percent } from "./format.js";
import { pathTo } from "./paths.js";

const BOX_HEIGHT = 18;
/** Browsers refuse a canvas that is much taller. */
const MAX_DEPTH = 400;
const WAIT_COLOUR = "hsl(232 75% 79%)";
/** @type {Record<string, [number, number]>} */
const HUES = { kernel: [165, 45], jit: [90, 50], dex: [90, 50], native: [14, 88] };

/** @typedef {{box: Box, x: number, width: number}} Placed */

/** The box that the keyboard is on, by its path. */
let cursorPath = "";

function boxColour(/** @type {View} */ view, /** @type {Box} */ box) {
  const routine = view.profile.functions[box.key];
  if (view.marked[box.key]) return "hsl(300 90% 78%)";
  if (view.compares) {
    const growth = view.growth(box);
    return `hsl(${growth > 0 ? 4 : 215} 85% ${92 - 30 * Math.min(1, Math.sqrt(Math.abs(growth) / 10))}%)`;
  }
  const [hue, saturation] = HUES[routine?.kind] ?? [30, 8];
  const shade = hashOf(routine?.name ?? "") % 24;
  return `hsl(${hue + shade} ${saturation}% ${66 + (shade % 9)}%)`;
}

function describeBox(/** @type {View} */ view, /** @type {Box} */ box) {
  const routine = view.profile.functions[box.key];
  const parts = [`${view.share(box.weight)}, ${view.amount(box.weight)}`];
  if (box.waiting > 0) parts.push(`${percent(box.waiting, box.weight)} of it waiting`);
  if (view.compares) parts.push(`${view.amount(box.before)} before and ${view.amount(box.weight - box.before)} after`);
  return `${parts.join(", ")}: ${routine?.name ?? "all"} ${routine?.module ? `(${routine.module})` : ""}`;
}

/** The boxes that are at least a pixel wide, with the zoomed one and its callers at full width. */
function placeBoxes(/** @type {View} */ view, /** @type {number} */ width) {
  const tree = view.tree();
  /** @type {Placed[]} */
  const placed = [{ box: tree.root, x: 0, width }];
  for (const key of view.state.zoom) {
    const box = tree.callees(placed[placed.length - 1].box).find((callee) => callee.key === key);
    if (!box) break;
    placed.push({ box, x: 0, width });
  }
  const scale = width / placed[placed.length - 1].box.weight;
  for (let at = placed.length - 1; at < placed.length; at++) {
    let { x } = placed[at];
    for (const box of placed[at].box.depth < MAX_DEPTH ? tree.callees(placed[at].box) : []) {
      if (box.weight * scale < 1) break;
      placed.push({ box, x, width: box.weight * scale });
      x += box.weight * scale;
    }
  }
  return placed;
}

function paintFlame(/** @type {View} */ view, /** @type {HTMLCanvasElement} */ canvas, /** @type {Placed[]} */ placed) {
  const { pen, write, colours } = prepareCanvas(canvas, (placed[placed.length - 1].box.depth + 1) * BOX_HEIGHT);
  for (const { box, x, width } of placed) {
    const [y, inner] = [box.depth * BOX_HEIGHT, Math.max(width - 1, 0.7)];
    pen.fillStyle = boxColour(view, box);
    pen.fillRect(x, y, inner, BOX_HEIGHT - 1);
    if (box.waiting > 0 && !view.marked[box.key] && !view.compares) {
      const waiting = (inner * box.waiting) / box.weight;
      pen.fillStyle = WAIT_COLOUR;
      pen.fillRect(x + inner - waiting, y, waiting, BOX_HEIGHT - 1);
    }
    write(view.profile.functions[box.key]?.short ?? "all", x + 3, y + BOX_HEIGHT / 2, width - 5);
  }
  const cursor = document.activeElement === canvas ? findCursor(placed) : undefined;
  if (!cursor) return;
  Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
  pen.strokeRect(cursor.x + 1, cursor.box.depth * BOX_HEIGHT + 1, cursor.width - 2, BOX_HEIGHT - 3);
}

function findCursor(/** @type {Placed[]} */ placed) {
  const depth = cursorPath ? cursorPath.split(",").length : 0;
  return placed.find(({ box }) => box.depth === depth && pathTo(box).join() === cursorPath) ?? placed[0];
}

export function showFlame(/** @type {View} */ view) {
  const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("flame"));
  const placed = placeBoxes(view, canvas.clientWidth);
  const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    placed.find(({ box, x, width }) => box.depth === Math.floor(offsetY / BOX_HEIGHT) && offsetX >= x && offsetX < x + width);
  const tell = (/** @type {Placed | undefined} */ found) => found && (byId("hover").textContent = describeBox(view, found.box));
  const zoom = (/** @type {Placed | undefined} */ found) => {
    if (!found) return;
    cursorPath = pathTo(found.box).join();
    view.change({ zoom: pathTo(found.box), chosen: found.box.key });
  };
  const move = (/** @type {(from: Placed) => Placed | undefined} */ step) => () => {
    const next = step(findCursor(placed)) ?? findCursor(placed);
    cursorPath = pathTo(next.box).join();
    tell(next);
    paintFlame(view, canvas, placed);
    const frame = byId("flame-box");
    frame.scrollTop = next.box.depth * BOX_HEIGHT - frame.clientHeight / 2;
  };
  const beside = (/** @type {number} */ by) => move((from) => [placed[placed.indexOf(from) + by]].find((next) => next?.box.depth === from.box.depth));
  canvas.onmousemove = (event) => tell(under(event));
  canvas.onclick = (event) => zoom(under(event));
  canvas.onfocus = canvas.onblur = () => paintFlame(view, canvas, placed);
  canvas.oncontextmenu = (event) => {
    event.preventDefault();
    view.menu(under(event)?.box.key ?? -1, event.clientX, event.clientY);
  };
  canvas.onkeydown = keyHandler({
    ArrowDown: move((from) => placed.find(({ box }) => box.caller === from.box)),
    ArrowUp: move((from) => placed.find(({ box }) => box === from.box.caller)),
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    Enter: () => zoom(findCursor(placed)),
    m: () => {
      const [{ box, x }, { left, top }] = [findCursor(placed), canvas.getBoundingClientRect()];
      view.menu(box.key, left + x, top + (box.depth + 1) * BOX_HEIGHT);
    },
  });
  paintFlame(view, canvas, placed);
}
