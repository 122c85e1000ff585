// What every page does: keep its header and its `data-refresh` parts current, and post actions.

import { showHeadline, showLost } from "./headline.js";
import { $, $$, act, read, repeat, request } from "./server.js";

const shown = new Map($$("[data-refresh]").map((part) => [part.id, part.innerHTML]));
const hasOwnHeadline = Boolean($("#verdict"));
let newest = 0;

async function refresh() {
  const turn = ++newest;
  const parts = $$("[data-refresh]");
  for (const url of new Set(parts.map((part) => part.dataset.refresh))) {
    const html = await (await request(url || location.href)).text();
    if (turn !== newest) return;
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const part of parts) {
      const fresh = page.getElementById(part.id)?.innerHTML;
      // A button that is replaced while it is being pressed would lose the click.
      if (fresh !== undefined && fresh !== shown.get(part.id) && !part.matches(":active")) {
        shown.set(part.id, fresh);
        part.innerHTML = fresh;
      }
    }
  }
}

async function pulse() {
  const { headline, cell, cells, notice } = await read("/api/pulse");
  if (!hasOwnHeadline) showHeadline(headline);
  $("#cell").textContent = cell;
  if (cells > 1) $("#to-cells").hidden = false;
  if ($("#notice").textContent !== notice) $("#notice").textContent = notice;
  $("#notice").hidden = !notice;
}

async function perform(button, name, values) {
  if (button.dataset.ask && !confirm(button.dataset.ask)) return null;
  button.disabled = true;
  const answer = await act(name, values);
  button.disabled = false;
  return answer;
}

const valuesOf = (element) => JSON.parse(element.dataset.values ?? "{}");

function fieldValue(field) {
  if (field.type === "checkbox") return field.checked;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[type=button][data-action]");
  if (button) perform(button, button.dataset.action, valuesOf(button));
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.action) return;
  event.preventDefault();
  const fields = [...form.querySelectorAll("[name]")].map((each) => [each.name, fieldValue(each)]);
  const values = { ...valuesOf(form), ...Object.fromEntries(fields) };
  const name = submitter?.dataset.action ?? form.dataset.action;
  if (await perform(submitter ?? form, name, values)) form.reset();
});

document.addEventListener("acted", () => refresh().catch(() => {}));
$("#toast").addEventListener("click", ({ target }) => (target.hidden = true));

repeat(500, pulse, showLost);

// A page that is slow to make, such as a huge job's, is asked for less often.
let dueAt = $("[data-refresh]:empty") ? 0 : performance.now() + 1000;
repeat(250, async () => {
  const started = performance.now();
  if (started < dueAt) return;
  dueAt = started + 1000;
  await refresh();
  dueAt = started + Math.min(Math.max(1000, 10 * (performance.now() - started)), 10000);
});
