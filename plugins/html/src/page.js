// The facts, the strips, the tables and the controls. Names are only ever set as text.
/* global data, byId, samples, select, flame */

(() => {
  const MAX_STRIPS = 200;
  const MAX_ROWS = 200;
  /** @type {Filter} */
  const filter = { event: Math.max(0, data.events.findIndex((event) => event[1] > 0)), thread: -1, from: 0, to: data.buckets - 1 };
  let selected = select(filter);
  let order = "own";
  /** @type {(() => void)[]} */
  let painters = [];

  /** @template {keyof HTMLElementTagNameMap} Tag */
  function add(/** @type {Element} */ parent, /** @type {Tag} */ tag, /** @type {string | number} */ text = "") {
    return parent.appendChild(Object.assign(document.createElement(tag), { textContent: String(text) }));
  }

  function addRow(/** @type {Element} */ body, /** @type {(string | number)[]} */ cells) {
    const row = add(body, "tr");
    for (const cell of cells) add(row, "td", cell);
    return row;
  }

  const share = (/** @type {number} */ count) => `${((100 * count) / (selected.all || 1)).toFixed(2)}%`;

  function showFunctions() {
    const term = byId("search").value.toLowerCase();
    const marked = data.frames.map(([name]) => term !== "" && name.toLowerCase().includes(term));
    const rows = [...data.frames.keys()].filter((frame) => selected.total[frame] > 0 && (term === "" || marked[frame]));
    const [sums, column] = [order === "own" ? selected.own : selected.total, order === "name" ? 0 : 1];
    rows.sort(["own", "total"].includes(order) ? (a, b) => sums[b] - sums[a] : (a, b) => data.frames[a][column].localeCompare(data.frames[b][column]));
    const body = byId("functions");
    body.replaceChildren();
    for (const frame of rows.slice(0, MAX_ROWS)) {
      const row = addRow(body, [share(selected.own[frame]), share(selected.total[frame]), data.frames[frame][0], data.frames[frame][1]]);
      /** @type {HTMLElement[]} */
      let lines = [];
      row.addEventListener("click", () => {
        for (const line of lines) line.remove();
        const hot = lines.length ? [] : selected.hotLines(frame).slice(0, 12);
        lines = hot.map(([name, count]) => Object.assign(addRow(body, [share(count), "", name, ""]), { className: "lines" }));
        row.after(...lines);
      });
    }
    if (rows.length > MAX_ROWS) addRow(body, ["", "", `and ${rows.length - MAX_ROWS} more; search to find them`, ""]).className = "lines";
    const seconds = (/** @type {number} */ bucket) => ((data.seconds * bucket) / data.buckets).toFixed(3);
    const range = data.seconds ? ` from ${seconds(filter.from)} s to ${seconds(filter.to + 1)} s` : "";
    byId("summary").textContent = `${selected.all} samples${range}${term ? `, ${share(selected.touching(marked))} matched` : ""}`;
    flame.mark(marked);
  }

  function update() {
    selected = select(filter);
    for (const paint of painters) paint();
    flame.show(selected, byId("invert").checked);
    showFunctions();
  }

  function addStrip(/** @type {number} */ thread, /** @type {number[]} */ values, /** @type {number} */ peak) {
    const name = add(byId("strips"), "button", data.threads[thread]);
    const canvas = Object.assign(add(byId("strips"), "canvas"), { width: data.buckets, height: 20 });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    painters.push(() => {
      name.ariaPressed = String(filter.thread === thread);
      pen.clearRect(0, 0, data.buckets, 20);
      values.forEach((value, bucket) => {
        pen.fillStyle = bucket >= filter.from && bucket <= filter.to ? "#4d8af0" : "#8885";
        pen.fillRect(bucket, 20, 1, -Math.ceil((20 * value) / peak));
      });
    });
    name.addEventListener("click", () => {
      filter.thread = filter.thread === thread ? -1 : thread;
      update();
    });
    let anchor = 0;
    const bucketOf = (/** @type {PointerEvent} */ event) =>
      Math.max(0, Math.min(data.buckets - 1, Math.floor((event.offsetX / canvas.clientWidth) * data.buckets)));
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      [anchor, filter.from, filter.to] = [bucketOf(event), 0, data.buckets - 1];
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      [filter.from, filter.to] = [Math.min(anchor, bucketOf(event)), Math.max(anchor, bucketOf(event))];
      for (const paint of painters) paint();
    });
    canvas.addEventListener("pointerup", update);
  }

  /** The strips show the chosen event's samples, or scheduling where there are none. */
  function showStrips() {
    const strips = new Map(data.runs ? [] : data.activity);
    for (let run = 0; run < data.runs; run++) {
      if (samples.event[run] !== filter.event) continue;
      const values = strips.get(samples.thread[run]) ?? Array(data.buckets).fill(0);
      strips.set(samples.thread[run], values);
      values[samples.bucket[run]] += samples.count[run];
    }
    const rows = [...strips].map(([thread, values]) => ({ thread, values, sum: values.reduce((a, b) => a + b) }));
    const peak = rows.reduce((most, row) => Math.max(most, ...row.values), 1);
    painters = [];
    byId("strips").replaceChildren();
    byId("activity").hidden = rows.length === 0;
    for (const row of rows.sort((a, b) => b.sum - a.sum).slice(0, MAX_STRIPS)) addStrip(row.thread, row.values, peak);
  }

  const recorded = data.events.filter((event) => event[1] > 0).map(([name, count]) => `${count} samples of ${name}`);
  for (const [key, value] of [["recorded", [...recorded, `${data.seconds.toFixed(3)} s`].join(", ")], ...data.facts]) {
    add(byId("facts"), "dt", key);
    add(byId("facts"), "dd", value).classList.toggle("bad", ["warning", "incomplete", "lost"].includes(key) && value !== "0");
  }
  data.events.forEach(([name, count], index) => count && (add(byId("event"), "option", name).value = String(index)));
  for (const [name, count] of data.traced.sort((a, b) => b[1] - a[1])) addRow(byId("traced"), [count, name]);
  [byId("sampled").hidden, byId("trace").hidden] = [data.runs === 0, data.traced.length === 0];

  byId("event").addEventListener("change", () => {
    filter.event = Number(byId("event").value);
    showStrips();
    update();
  });
  byId("invert").addEventListener("change", () => flame.show(selected, byId("invert").checked));
  byId("search").addEventListener("input", showFunctions);
  byId("reset").addEventListener("click", () => {
    [filter.thread, filter.from, filter.to, byId("search").value] = [-1, 0, data.buckets - 1, ""];
    update();
  });
  const headings = document.querySelectorAll("th[data-sort]");
  for (const heading of headings) {
    heading.addEventListener("click", () => {
      order = heading.getAttribute("data-sort") ?? order;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.ariaSort = ["own", "total"].includes(order) ? "descending" : "ascending";
      showFunctions();
    });
  }
  showStrips();
  update();
})();
