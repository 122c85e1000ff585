// What every page does: keep its header current, and post actions.

import { showHeadline, showLost } from "./headline.js";
import { refresh } from "./refresh.js";
import { $, act, read, repeat, toast } from "./server.js";

const hasOwnHeadline = Boolean($("#verdict"));
const underWay = new WeakSet();

function showText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

async function pulse() {
  const { headline, cell, cells, notice, who } = await read("/api/pulse");
  if (!hasOwnHeadline) showHeadline(headline);
  showText($("#cell"), cell);
  showText($(".who span"), who || "Sign in");
  if (cells > 1) $("#to-cells").hidden = false;
  showText($("#notice"), notice);
  $("#notice").hidden = !notice;
}

/** Post an action with the nearest `data-expect`, which says what the person saw. */
async function perform(button, name, values) {
  if (underWay.has(button)) return null;
  const { ask } = button.dataset;
  if (button.ariaDisabled && !ask) return toast("That button has only just come here, so nothing was done.", true);
  const expect = JSON.parse(button.closest("[data-expect]")?.dataset.expect ?? "{}");
  if (ask && !confirm(ask)) return null;
  underWay.add(button);
  button.ariaBusy = "true";
  const answer = await act(name, { ...values, expect });
  button.ariaBusy = null;
  underWay.delete(button);
  return answer;
}

const valuesOf = (element) => JSON.parse(element.dataset.values ?? "{}");

function fieldValue(field) {
  if (field.type === "checkbox") return field.checked;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button?.closest("[data-action]")) return;
  if (event.detail > 1) event.preventDefault(); // a double click acts once
  else if (button.type === "button" && button.dataset.action) perform(button, button.dataset.action, valuesOf(button));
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

for (const name of ["acted", "refused"]) document.addEventListener(name, () => refresh().catch(() => {}));
$("#toast").addEventListener("click", ({ target }) => (target.hidden = true));

repeat(500, pulse, showLost);
