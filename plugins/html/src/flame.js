// The flame graph. A box's children are worked out only when it is wide enough to draw.
/* global data, byId, samples */
/* exported flame */

/** @typedef {{frame: number, weight: number, caller?: Box, children?: Box[], expand: () => Box[]}} Box */

const flame = (() => {
  const ROW = 18;
  const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("flame"));
  /** @type {{box: Box, x: number, width: number, depth: number}[]} */
  let drawn = [];
  /** @type {Box} */
  let focus = { frame: -1, weight: 0, expand: () => [] };
  /** @type {boolean[]} */
  let marked = [];
  const nameOf = (/** @type {Box} */ box) => (box.frame < 0 ? "all" : data.frames[box.frame][0]);

  /** @returns {Box[]} */
  function callees(/** @type {Selected} */ selected, /** @type {number} */ node) {
    const boxes = [];
    for (let at = samples.firstChild[node]; at >= 0; at = samples.sibling[at]) {
      const [child, weight] = [at, selected.totalByNode[at]];
      if (weight) boxes.push({ frame: samples.frame[child], weight, expand: () => callees(selected, child) });
    }
    return boxes;
  }

  /**
   * Groups stacks by their frame at one height. Each stack is the node at that height, and its weight.
   * @returns {Box[]}
   */
  function callers(/** @type {number[]} */ nodes, /** @type {number[]} */ weights) {
    /** @type {Map<number, Box & {above: number[], weights: number[]}>} */
    const boxes = new Map();
    nodes.forEach((node, index) => {
      if (node < 0) return;
      const frame = samples.frame[node];
      let box = boxes.get(frame);
      if (!box) {
        const [above, weights] = /** @type {number[][]} */ ([[], []]);
        boxes.set(frame, (box = { frame, weight: 0, above, weights, expand: () => callers(above, weights) }));
      }
      box.weight += weights[index];
      box.above.push(samples.parent[node]);
      box.weights.push(weights[index]);
    });
    return [...boxes.values()];
  }

  function colour(/** @type {Box} */ box) {
    if (box.frame < 0) return "#b8bcc4";
    if (marked[box.frame]) return "#dd99ff";
    const [name, , kind] = data.frames[box.frame];
    const shade = [...name.slice(-12)].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 9973, 7) % 24;
    const [hue, saturation] = { kernel: [195, 60], jit: [100, 50], dex: [100, 50], native: [14, 85] }[kind] ?? [30, 8];
    return `hsl(${hue + shade} ${saturation}% ${66 + (shade % 9)}%)`;
  }

  function draw() {
    const width = canvas.clientWidth;
    drawn = [];
    for (let box = focus.caller; box; box = box.caller) drawn.unshift({ box, x: 0, width, depth: 0 });
    drawn.forEach((item, depth) => (item.depth = depth));
    const waiting = [{ box: focus, x: 0, width, depth: drawn.length }];
    for (let item = waiting.pop(); item; item = waiting.pop()) {
      drawn.push(item);
      const caller = item.box;
      caller.children ??= caller.expand().map((box) => Object.assign(box, { caller })).sort((a, b) => b.weight - a.weight);
      let x = item.x;
      for (const box of caller.children) {
        const share = (width * box.weight) / focus.weight;
        // A canvas can be only so tall; zooming does not help with that, but inverting does.
        if (share < 0.7 || item.depth > 800) break;
        waiting.push({ box, x, width: share, depth: item.depth + 1 });
        x += share;
      }
    }
    const height = ROW * (1 + drawn.reduce((deepest, item) => Math.max(deepest, item.depth), 0));
    [canvas.width, canvas.height, canvas.style.height] = [width * devicePixelRatio, height * devicePixelRatio, `${height}px`];
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px ui-monospace, Menlo, Consolas, monospace";
    const letter = pen.measureText("m").width;
    for (const { box, x, width, depth } of drawn) {
      pen.fillStyle = colour(box);
      pen.fillRect(x, depth * ROW, Math.max(width - 1, 0.7), ROW - 1);
      const [room, name] = [Math.floor((width - 6) / letter), nameOf(box)];
      pen.fillStyle = "#111";
      if (room > 2) pen.fillText(name.length <= room ? name : `${name.slice(0, room - 1)}…`, x + 3, depth * ROW + 13);
    }
  }

  const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    drawn.find((item) => item.depth === Math.floor(offsetY / ROW) && offsetX >= item.x && offsetX < item.x + item.width)?.box;
  canvas.addEventListener("mousemove", (event) => {
    const box = under(event);
    const share = box && ((100 * box.weight) / drawn[0].box.weight).toFixed(2);
    byId("hover").textContent = box ? `${nameOf(box)}: ${box.weight} samples, ${share}%` : "Click a box to zoom.";
  });
  canvas.addEventListener("click", (event) => {
    focus = under(event) ?? focus;
    draw();
  });
  addEventListener("resize", draw);

  return {
    show(/** @type {Selected} */ selected, /** @type {boolean} */ inverted) {
      const { leaves, ownByNode } = selected;
      const expand = () => (inverted ? callers(leaves, leaves.map((leaf) => ownByNode[leaf])) : callees(selected, data.nodes));
      focus = { frame: -1, weight: selected.all, expand };
      draw();
    },
    mark(/** @type {boolean[]} */ frames) {
      marked = frames;
      draw();
    },
  };
})();
