// The Review page. Keys and buttons do the same things, one after the other, however fast they come.

import { $, $$, act, toast } from "./server.js";
import { Viewer } from "./viewer.js";

const viewer = new Viewer();
const rows = $$("#items button");
const { show, folder } = $("#items").dataset;
const isQueue = show === "queue";
// Kept for the tab's life, so that the last label of a page of the queue can be undone too.
const given = JSON.parse(sessionStorage.getItem(folder) ?? "[]");
let current = 0;
let turn = Promise.resolve();

function inTurn(step) {
  turn = turn.then(step).catch((error) => toast(error.message, true));
}

async function open(index) {
  if (!rows[index]) return;
  $("#doubt").hidden = true;
  await viewer.open(JSON.parse(rows[index].dataset.item));
  rows[current].ariaCurrent = null;
  current = index;
  rows[index].ariaCurrent = "true";
  rows[index].scrollIntoView({ block: "nearest", container: "nearest" });
}

function tag(row, label) {
  Object.assign(row.querySelector(".tag"), { textContent: label, hidden: !label });
}

const remember = () => sessionStorage.setItem(folder, JSON.stringify(given.slice(-100)));

/** Offer the known kind that `name` resembles, beside `name` as a new one. */
function ask(name, meant) {
  const [known, fresh] = $$("#doubt button");
  known.dataset.choice = known.textContent = meant;
  fresh.dataset.choice = name;
  fresh.textContent = `New kind: ${name}`;
}

async function label(name, isNew = false) {
  const answer = await act("label", { ...viewer.selection, label: name, new_kind: isNew });
  if (!answer) return;
  $("#doubt").hidden = !answer.meant;
  if (answer.meant) return ask(name, answer.meant);
  given.push({ number: answer.number, item: rows[current].dataset.item });
  remember();
  tag(rows[current], answer.label);
  const isDone = isQueue && !rows[current + 1];
  if (isDone || !$$("[data-label]").some((button) => button.dataset.label === answer.label)) {
    // The next page of the queue, or a key for the new kind. Later keys must not label this again.
    if (!isQueue) sessionStorage.setItem("reopen", rows[current].dataset.item);
    location.reload();
    return new Promise(() => {});
  }
  await (isQueue ? open(current + 1) : viewer.reload());
}

const rowOf = (item) => rows.findIndex((row) => row.dataset.item === item);

/** Undo a label set, and go back to its item before any later key is obeyed. */
async function undo(number = given.at(-1)?.number) {
  if (number === undefined) return toast("There is nothing of this tab's to undo.");
  if (!(await act("undo-label", { number }))) return;
  const place = given.findIndex((each) => each.number === number);
  const index = place < 0 ? -1 : rowOf(given.splice(place, 1)[0].item);
  remember();
  if (index >= 0) tag(rows[index], "");
  await (index >= 0 && index !== current ? open(index) : viewer.reload());
}

const keys = {
  ArrowLeft: (far) => viewer.go(viewer.index - (far ? 10 : 1)),
  ArrowRight: (far) => viewer.go(viewer.index + (far ? 10 : 1)),
  ArrowUp: () => open(current - 1),
  ArrowDown: () => open(current + 1),
  " ": () => viewer.frame && viewer.togglePlay(),
  i: () => viewer.frame && viewer.mark(viewer.frame.seq, Math.max(viewer.selection.last_seq, viewer.frame.seq)),
  o: () => viewer.frame && viewer.mark(Math.min(viewer.selection.first_seq, viewer.frame.seq), viewer.frame.seq),
  Escape: () => viewer.unmark(),
  h: () => {
    viewer.toggleHeat();
    $("[data-key=h]").ariaPressed = viewer.heat;
  },
  u: () => undo(),
};
for (const { dataset } of $$("[data-label][data-key]")) keys[dataset.key] = () => label(dataset.label);

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range])") || event.altKey) return;
  let key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey) key = key === "z" ? "u" : null;
  if (!keys[key]) return;
  event.preventDefault();
  // A key that is held down may scrub, but must not label a whole queue.
  if (!event.repeat || key === "ArrowLeft" || key === "ArrowRight") inTurn(() => keys[key](event.shiftKey));
});

$("main").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const { item, label: name, choice, key, action, values } = button?.dataset ?? {};
  if (item) inTurn(() => open(rows.indexOf(button)));
  else if (name) inTurn(() => label(name));
  else if (choice) inTurn(() => label(choice, "new" in button.dataset));
  else if (key) inTurn(() => keys[key]());
  else if (action === "undo-label") {
    event.stopPropagation();
    inTurn(() => undo(JSON.parse(values).number));
  }
});

$("#other").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = event.target.elements.label;
  const name = field.value;
  field.value = "";
  field.blur();
  inTurn(() => label(name));
});

inTurn(() => open(Math.max(rowOf(sessionStorage.getItem("reopen")), 0)));
inTurn(() => sessionStorage.removeItem("reopen"));
