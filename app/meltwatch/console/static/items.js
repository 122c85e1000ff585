// The list of things to review. A row's tag says what the data folder holds, or that it is being saved.

import { $, $$, read, request } from "./server.js";

const PAGE = 20;
const MOST_ROWS = 300;
const ASKED_AT_ONCE = 100;

const saving = new WeakMap();
const unsaved = new WeakSet();
let newest = 0;
let extending = null;

export const rows = () => $$("#items button");
export const itemOf = (row) => JSON.parse(row.dataset.item);
export const beside = (row, step) => rows()[rows().indexOf(row) + step];

/** What a row stands for, however long its alarm has become. */
export function subjectOf(row) {
  const { alarm, run, first_seq, last_seq } = itemOf(row);
  return alarm ?? [run, first_seq, last_seq];
}

export const rowOf = (subject) => rows().find((row) => String(subjectOf(row)) === String(subject));

function tag(row, text, tone = "") {
  Object.assign(row.querySelector(".tag"), { textContent: text, hidden: !text, className: `tag ${tone}` });
}

/** Show `text` on a row, if there is one, until `save` tells whether it worked. */
export async function whileSaving(row, text, save) {
  if (!row) return;
  saving.set(row, save);
  unsaved.delete(row);
  tag(row, `${text}…`, "saving");
  const worked = await save;
  if (saving.get(row) !== save) return;
  saving.delete(row);
  if (worked) return;
  unsaved.add(row);
  tag(row, "not saved", "bad");
}

export async function showTags() {
  const [turn, all] = [++newest, rows()];
  while (all.length) {
    const some = all.splice(0, ASKED_AT_ONCE);
    const query = new URLSearchParams({ of: JSON.stringify(some.map(subjectOf)) });
    const labels = await read(`/api/labels-in-force?${query}`, 20000);
    if (turn !== newest) return;
    some.forEach((row, at) => saving.has(row) || unsaved.has(row) || tag(row, labels[at]));
  }
}

/** Add the queue's next frames below those that are listed. */
export function extendQueue() {
  return (extending ??= addRows().finally(() => (extending = null)));
}

async function addRows() {
  const skipped = rows().filter((row) => row.querySelector(".tag").hidden).length;
  const html = await (await request(`/review?count=${skipped + PAGE}`)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelectorAll("#items button");
  for (const row of fresh) if (!rowOf(subjectOf(row))) $("#items").append(row.parentElement);
  for (const row of rows().slice(0, -MOST_ROWS)) if (!row.ariaCurrent) row.parentElement.remove();
}
