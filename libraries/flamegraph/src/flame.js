// Zoom and search for the flame graph. Names are only ever read and set as text.
"use strict";
(() => {
  const byId = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
  const boxes = Array.from(byId("frames").children, (group) => {
    const [title, rect, text] = group.children;
    const details = title.textContent ?? "";
    const number = (/** @type {Element} */ element, /** @type {string} */ name) => Number(element.getAttribute(name));
    const name = details.slice(0, details.lastIndexOf(" ("));
    const label = group.getAttribute("data-label") ?? name;
    return { group, rect, text, details, name, label, start: number(group, "data-start"), weight: number(group, "data-weight"), y: number(rect, "y") };
  });
  let focus = boxes[0];

  function draw() {
    const pixels = document.documentElement.getBoundingClientRect().width;
    for (const box of boxes) {
      const start = Math.max(box.start, focus.start);
      const weight = Math.min(box.start + box.weight, focus.start + focus.weight) - start;
      box.group.classList.toggle("hidden", weight <= 0);
      if (weight <= 0) continue;
      box.group.classList.toggle("below", box.y > focus.y);
      const x = `${(100 * (start - focus.start)) / focus.weight}%`;
      box.rect.setAttribute("x", x);
      box.text.setAttribute("x", x);
      box.rect.setAttribute("width", `${(100 * weight) / focus.weight}%`);
      const room = Math.floor(((pixels * weight) / focus.weight - 4) / 7.3);
      box.text.textContent = room < 3 ? "" : box.label.length <= room ? box.label : `${box.label.slice(0, room - 1)}…`;
    }
    byId("reset").classList.toggle("hidden", focus === boxes[0]);
  }

  /** The part of the graph that some boxes cover. Samples count once, however many of the boxes they lie in. */
  function share(/** @type {typeof boxes} */ some) {
    let covered = 0;
    let end = 0;
    for (const box of some.sort((a, b) => a.start - b.start || b.weight - a.weight)) {
      if (box.start < end) continue;
      covered += box.weight;
      end = box.start + box.weight;
    }
    return `${((100 * covered) / boxes[0].weight).toFixed(1)}%`;
  }

  /** Marks the boxes that match. */
  function search(/** @type {string} */ term) {
    let matches = (/** @type {string} */ name) => name.includes(term);
    try {
      const pattern = new RegExp(term, "i");
      matches = (name) => name.includes(term) || pattern.test(name);
    } catch {
      // Not a regular expression, so it is searched for as it stands.
    }
    const found = boxes.filter((box) => box.group.classList.toggle("match", term !== "" && (matches(box.name) || matches(box.label))));
    const least = share(found);
    // What a merged box stands for may match too.
    const most = share([...found, ...boxes.filter((box) => box.group.hasAttribute("data-merged"))]);
    byId("matched").textContent = !term ? "" : least === most ? `Matched: ${least}` : `Matched: ${least} to ${most}`;
  }

  function zoom(/** @type {typeof focus} */ box) {
    focus = box;
    draw();
  }
  const ask = () => search(prompt("Search for text or a regular expression") ?? "");
  for (const box of boxes) {
    box.group.addEventListener("click", () => zoom(box));
    box.group.addEventListener("mouseover", () => (byId("details").textContent = box.details));
  }
  byId("reset").addEventListener("click", () => zoom(boxes[0]));
  byId("search").addEventListener("click", ask);
  addEventListener("resize", draw);
  addEventListener("keydown", (event) => {
    if (event.key === "/") ask();
    if (event.key === "Escape") {
      search("");
      zoom(boxes[0]);
    }
  });
  draw();
})();
