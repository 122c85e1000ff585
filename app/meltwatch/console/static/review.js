// The Review page. A label goes to what is on show as the key goes down, and is saved in the background.

import { beside, extendQueue, itemOf, rowOf, rows, showTags, subjectOf, whileSaving } from "./items.js";
import { dismissQuestion, kindOf, showKinds } from "./kinds.js";
import { $, act, repeat, toast } from "./server.js";
import { Viewer } from "./viewer.js";

const MOST_UNSAVED = 10;
const LOOK_AHEAD = 5;
const REFUSAL_MS = 4000;

const { show, folder } = $("#items").dataset;
const isQueue = show === "queue";
const viewer = new Viewer();
// This tab's labels, for undoing them. They outlast a visit to another page.
let given = JSON.parse(sessionStorage.getItem(folder) ?? "[]");
let [current, wanted] = [null, null];
let [saves, unsaved, isNaming] = [Promise.resolve(), 0, false];
let refusalTimer;

const complain = (error) => toast(error.message, true);

/** Not a toast, which the answer to an earlier label would replace. */
function tell(text) {
  Object.assign($("#refusal"), { textContent: text, hidden: !text });
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(() => ($("#refusal").hidden = true), REFUSAL_MS);
}

async function open(row, byItself = false) {
  if (!row) return;
  dismissQuestion();
  wanted = row;
  try {
    if (!(await viewer.open(itemOf(row), byItself))) return;
  } catch (error) {
    wanted = current;
    return complain(error);
  }
  if (current) current.ariaCurrent = null;
  (current = row).ariaCurrent = "true";
  row.scrollIntoView({ block: "nearest", container: "nearest" });
  if (isQueue && !beside(row, LOOK_AHEAD)) await extendQueue().catch(complain);
  if (isQueue && beside(current, 1)) viewer.prepare(itemOf(beside(current, 1)));
}

async function moveOn(row) {
  if (!beside(row, 1)) await viewer.holdFor(extendQueue().catch(complain));
  if (wanted !== row) return;
  if (beside(row, 1)) await open(beside(row, 1), true);
  else tell("That was the last frame of the queue.");
}

const showLabels = () => Promise.all([showTags(), showKinds(), viewer.reload()]).catch(() => {});

/** Saves go out one by one, in the order of the keys. */
function save(row, text, send) {
  $("#saving").hidden = !++unsaved;
  saves = saves.then(send);
  whileSaving(row, text, saves);
  saves.then(() => {
    $("#saving").hidden = !--unsaved;
    sessionStorage.setItem(folder, JSON.stringify(given.filter((each) => each.number).slice(-100)));
    showLabels();
  });
}

/** The row and frames that a label would go to now. If none may, the reason is shown. */
function target(isRepeat = false) {
  const refusal =
    (isRepeat && "a double click labels once") ||
    (isNaming && "the typed kind is not settled yet") ||
    (unsaved >= MOST_UNSAVED && "earlier labels are still being saved") ||
    viewer.refusal;
  tell(refusal ? `Not labelled: ${refusal}.` : "");
  viewer.stop();
  return refusal ? null : { row: current, frames: viewer.selection };
}

function label(name, { row, frames }) {
  const entry = { subject: subjectOf(row) };
  given.push(entry);
  save(row, name, async () => {
    entry.number = (await act("label", { ...frames, label: name }))?.number;
    if (!entry.number) given = given.filter((each) => each !== entry);
    return entry.number;
  });
  if (isQueue && row === wanted) moveOn(row);
}

function press(button, isRepeat) {
  const seen = target(isRepeat);
  if (seen) label(button.dataset.label, seen);
}

function undo() {
  const entry = given.pop();
  if (!entry) return tell("This tab has no label to undo.");
  const row = rowOf(entry.subject);
  save(row, "undoing", async () => {
    const isUndone = !entry.number || (await act("undo-label", { number: entry.number }));
    if (!isUndone) given.push(entry);
    return isUndone;
  });
  if (row !== wanted) open(row, true);
}

const keys = {
  ArrowLeft: (far) => viewer.go(viewer.index - (far ? 10 : 1)),
  ArrowRight: (far) => viewer.go(viewer.index + (far ? 10 : 1)),
  ArrowUp: () => open(beside(wanted, -1)),
  ArrowDown: () => open(beside(wanted, 1)),
  " ": () => viewer.togglePlay(),
  i: () => viewer.markFrom(),
  o: () => viewer.markTo(),
  Escape: () => viewer.unmark(),
  h: () => ($("[data-key=h]").ariaPressed = viewer.toggleHeat()),
  n: () => $("#other input").focus(),
  u: undo,
};

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range])")) return event.key === "Escape" && event.target.blur();
  let key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey) key = key === "z" ? "u" : "";
  const isDigit = /^\d$/.test(key);
  if (event.altKey || !(isDigit || keys[key])) return;
  event.preventDefault();
  // A key that is held down may scrub, but must not label a whole queue.
  if (event.repeat && key !== "ArrowLeft" && key !== "ArrowRight") return;
  if (!isDigit) keys[key](event.shiftKey);
  else if ($(`#kinds [data-key="${key}"]`)) press($(`#kinds [data-key="${key}"]`));
  else tell(`Not labelled: key ${key} stands for no kind.`);
});

// Enter on a button repeats while it is held.
$("main").addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
$("main").addEventListener("click", ({ target: clicked, detail }) => {
  const button = clicked.closest("button");
  const { item, label: name, key } = button?.dataset ?? {};
  if (item) open(button);
  else if (name) press(button, detail > 1);
  else if (key && !(key === "u" && detail > 1)) keys[key]();
});

$("#other").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [field, seen] = [event.target.elements.label, target()];
  if (!seen) return;
  field.blur();
  isNaming = true;
  const name = await kindOf(field.value).catch(complain);
  isNaming = false;
  if (!name) return tell("Not labelled.");
  field.value = "";
  label(name, seen);
});

document.addEventListener("acted", ({ detail: { name, values } }) => {
  if (name === "undo-label") given = given.filter((each) => each.number !== values.number);
});
$("#labels").addEventListener("refreshed", showLabels);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

repeat(1000, async () => {
  if (!viewer.item?.active) return;
  const row = current;
  await viewer.reload();
  if (row === current) row.querySelector("b").textContent = viewer.item.title;
});

viewer.holdFor(showKinds().catch(complain)).then(() => wanted || open(rows()[0]));
