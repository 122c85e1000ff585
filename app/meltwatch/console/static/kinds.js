// The buttons that label, and the question about a typed kind that resembles a known one.

import { $, $$, read } from "./server.js";

const [list, doubt] = [$("#kinds"), $("#doubt")];
let answer = null;

/** A button stays while the page is open, even if its kind's last label is undone. */
export async function showKinds() {
  for (const { name, key } of await read("/api/kinds", 20000)) {
    const [same, holder] = [$$("[data-label]").find((each) => each.dataset.label === name), $(`#kinds [data-key="${key}"]`)];
    if (same && (key === null || same === holder)) continue;
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.dataset.label = name;
    if (key !== null) {
      button.dataset.key = key;
      button.append(Object.assign(document.createElement("kbd"), { textContent: key }), " ");
    }
    button.append(name);
    for (const each of [same, holder]) each?.remove();
    list.insertBefore(button, [...list.children].find(({ dataset }) => key !== null && !(dataset.key < key)) ?? null);
  }
}

/** The kind that `typed` is to be stored as, or null if the question about it is dismissed. */
export async function kindOf(typed) {
  const { name, meant } = await read(`/api/kind?${new URLSearchParams({ typed })}`, 20000);
  if (!meant) return name;
  const [known, fresh] = $$("#doubt button");
  known.value = known.textContent = meant;
  Object.assign(fresh, { value: name, textContent: `New kind: ${name}` });
  doubt.hidden = false;
  known.focus();
  const chosen = await new Promise((resolve) => (answer = resolve));
  doubt.hidden = true;
  return chosen;
}

export const dismissQuestion = () => answer?.(null);

doubt.addEventListener("click", ({ target }) => target.value && answer(target.value));
doubt.addEventListener("keydown", (event) => {
  if (event.key === "Escape") dismissQuestion();
  else if (event.key.startsWith("Arrow")) $("#doubt button:not(:focus)").focus();
  else if (event.key !== " ") return;
  event.stopPropagation();
});
