// Keeping the keyboard's focus while the element that has it is replaced, hidden or disabled.

const FOCUSABLE = "[tabindex='0'], [data-key], button, a, input, select";

function isUsable(candidate: Element | null | undefined): candidate is HTMLElement {
  if (!(candidate instanceof HTMLElement) || !candidate.isConnected) return false;
  return !candidate.closest("[hidden], dialog:not([open])") && !candidate.matches(":disabled");
}

function regionsAround(inner: Element): Element[] {
  const region = inner.parentElement?.closest("[data-region]");
  return region ? [region, ...regionsAround(region)] : [];
}

function keyed(region: Element | undefined): HTMLElement[] {
  return Array.from(region?.querySelectorAll<HTMLElement>("[data-key]") ?? []);
}

/** Where the focus last was outside each region, and so where it returns to when that closes. */
const cameFrom = new WeakMap<Element, Element>();

export function trackFocus(): void {
  addEventListener("focusin", ({ target, relatedTarget }) => {
    if (!(target instanceof Element && relatedTarget instanceof Element)) return;
    for (const region of regionsAround(target))
      if (!region.contains(relatedTarget) && !relatedTarget.closest("dialog")) cameFrom.set(region, relatedTarget);
  });
}

/** What has the same key gets the focus, or else what took its place, or else something near it. */
export function keepingFocus(update: () => void): void {
  const active = document.activeElement;
  if (!(active instanceof HTMLElement) || active === document.body) return update();
  const regions = regionsAround(active);
  const position = keyed(regions[0]).indexOf(active);
  const { key } = active.dataset;
  update();
  if (isUsable(active)) {
    if (document.activeElement === document.body) active.focus({ preventScroll: true });
    return;
  }
  const siblings = position < 0 ? [] : keyed(regions[0]);
  const near = regions.flatMap((region) =>
    isUsable(region) ? [region.querySelector("[data-home]"), region.querySelector(FOCUSABLE)] : [cameFrom.get(region)],
  );
  const candidates = [
    siblings.find((other) => other.dataset.key === key),
    siblings[Math.min(position, siblings.length - 1)],
    ...near,
    ...document.querySelectorAll("[data-home]"),
  ];
  candidates.find(isUsable)?.focus({ preventScroll: true });
}
