// Keeping a page's `data-refresh` parts current. They change in place, so scroll, focus and typing stay.

import { $$, repeat, request } from "./server.js";

/** A person cannot take in a change more quickly than this, so an act that soon was meant for what was there. */
export const REACTION_MS = 350;

const shown = new Map($$("[data-refresh]").map((part) => [part.id, part.outerHTML]));
let newest = 0;

/** Elements that differ in this are different things, and one never becomes the other. */
function identity(node) {
  const { action, values } = node.dataset ?? {};
  return [node.nodeName, node.id, action, values, action && node.matches("button") && node.textContent].join();
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.data = fresh.data);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const spare = Map.groupBy(node.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  children.forEach((child, at) => node.childNodes[at] === child || node.insertBefore(child, node.childNodes[at] ?? null));
}

const buttonBoxes = () => $$("[data-refresh] button[data-action]").map((button) => [button, button.getBoundingClientRect()]);
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** A button that takes another's place may be under a finger already, so it waits a moment. */
function holdNewcomers(before) {
  for (const [button, box] of buttonBoxes()) {
    if (before.some(([other, was]) => other !== button && overlap(box, was))) {
      button.ariaDisabled = "true";
      setTimeout(() => (button.ariaDisabled = null), REACTION_MS);
    }
  }
}

export async function refresh() {
  const turn = ++newest;
  const parts = $$("[data-refresh]");
  for (const url of new Set(parts.map((part) => part.dataset.refresh))) {
    const html = await (await request(url || location.href)).text();
    if (turn !== newest) return;
    const page = new DOMParser().parseFromString(html, "text/html");
    const before = buttonBoxes();
    for (const part of parts) {
      const fresh = page.getElementById(part.id);
      // A button that moves while it is being pressed would lose the click.
      if (!fresh || fresh.outerHTML === shown.get(part.id) || part.matches(":active")) continue;
      shown.set(part.id, fresh.outerHTML);
      update(part, fresh);
      part.dispatchEvent(new Event("refreshed"));
    }
    holdNewcomers(before);
  }
}

// A page that is slow to make, such as a huge job's, is asked for less often.
let dueAt = $$("[data-refresh]:empty").length ? 0 : performance.now() + 1000;
repeat(250, async () => {
  const started = performance.now();
  if (started < dueAt) return;
  dueAt = started + 1000;
  await refresh();
  dueAt = started + Math.min(Math.max(1000, 10 * (performance.now() - started)), 10000);
});
