// The Set-up page: drawing on the live picture, and trying a threshold.

import { drawMask, notePicture } from "./mask.js";
import { followPool } from "./pool.js";
import { $, $$, request, toast } from "./server.js";

const SNAP_PX = 8; // most cameras take regions only in such steps
const [overlay, region, scale] = [$("#pool .overlay"), $("#region"), $("#scale")];
const origin = [Number(region.dataset.left), Number(region.dataset.top)];
const fields = ["x", "y", "width", "height"].map((name) => region.elements[name]);
let size = null;
let tool = "region";
let start = null;

function setAttributes(element, values) {
  for (const [name, value] of Object.entries(values)) element.setAttribute(name, value);
}

function showBox() {
  const [left, top, width, height] = fields.map((field) => field.valueAsNumber);
  if (!size || [left, top, width, height].some(Number.isNaN)) return;
  const [x, y] = [left - origin[0], top - origin[1]];
  setAttributes($("#box"), { x, y, width, height });
  $("#shade").setAttribute("d", `M0 0h${size[0]}v${size[1]}H0zM${x} ${y}h${width}v${height}h${-width}z`);
  const { fits } = region.dataset;
  $("#drop")?.classList.toggle("needed", Boolean(fits) && fits !== `${width}×${height}`);
}

function pointed({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(overlay.getScreenCTM().inverse());
  return [x, y].map((value, axis) => Math.min(Math.max(value, 0), size[axis]));
}

function drawRegion(from, to) {
  for (const axis of [0, 1]) {
    const most = Math.floor(size[axis] / SNAP_PX);
    const [a, b] = [from[axis], to[axis]].map((value) => Math.min(Math.round(value / SNAP_PX), most));
    const low = Math.min(a, b, most - 1);
    fields[axis].value = origin[axis] + low * SNAP_PX;
    fields[axis + 2].value = Math.max(Math.max(a, b) - low, 1) * SNAP_PX;
  }
  showBox();
}

function drawRuler([x1, y1], [x2, y2]) {
  setAttributes($("#ruler"), { x1, y1, x2, y2 });
  $("#measured").value = Math.hypot(x2 - x1, y2 - y1).toFixed(1);
  workOutScale();
}

function workOutScale() {
  const mmPerPx = $("#known").valueAsNumber / $("#measured").valueAsNumber;
  if (mmPerPx > 0 && Number.isFinite(mmPerPx)) scale.elements.mm_per_px.value = Number(mmPerPx.toPrecision(4));
}

overlay.addEventListener("pointerdown", (event) => {
  if (!size || !$("#outdated").hidden) return; // the picture may start elsewhere by now
  start = pointed(event);
  overlay.setPointerCapture(event.pointerId);
});
overlay.addEventListener("pointermove", (event) => {
  if (start) ({ region: drawRegion, mask: drawMask, ruler: drawRuler })[tool](start, pointed(event));
});
overlay.addEventListener("lostpointercapture", () => (start = null));
region.addEventListener("input", showBox);
for (const field of $$("#known, #measured")) field.addEventListener("input", workOutScale);

$("#tools").addEventListener("click", ({ target }) => {
  tool = target.dataset.tool ?? tool;
  for (const button of $$("#tools button")) button.ariaPressed = button.dataset.tool === tool;
});

followPool(
  ({ frame }) => {
    if (frame) notePicture(frame);
    if (!frame || String(frame.size) === String(size)) return;
    size = frame.size;
    $("#size").textContent = `The picture is ${size.join("×")} pixels.`;
    showBox();
  },
  undefined,
  () => $("#freeze").checked,
);

function tryThresholds(form) {
  const [typed, slider, scope] = [form.elements.threshold, $("#slider"), $("#scope")];
  let [asked, timer] = [0, null];

  async function showEffect() {
    if (!typed.validity.valid) return;
    const turn = ++asked;
    const query = new URLSearchParams({ threshold: typed.value, job: scope.value });
    const html = await (await request(`/api/threshold-effect?${query}`)).text();
    if (turn === asked) $("#effect").innerHTML = html;
  }

  form.addEventListener("input", ({ target }) => {
    if (target === slider) typed.value = slider.value;
    else slider.value = typed.value;
    clearTimeout(timer);
    timer = setTimeout(() => showEffect().catch((error) => toast(error.message, true)), 80);
  });
  form.dispatchEvent(new Event("input"));
}

if ($("#threshold")) tryThresholds($("#threshold"));

// Each change bears on the others, so the page is made anew; a message goes along.
let isEdited = false;

function makeAnew(message) {
  // What is entered from now on would be lost, so the page neither takes it nor says that it is done.
  $("main").inert = true;
  Object.assign($("#toast"), { textContent: "", hidden: true });
  sessionStorage.setItem("said", message);
  location.reload();
}

for (const form of $$("form")) form.addEventListener("input", () => (isEdited = true));
overlay.addEventListener("pointerdown", () => (isEdited = true));
document.addEventListener("acted", ({ detail }) => makeAnew(detail.answer.message));
$("#in-force").addEventListener("refreshed", () => {
  if ($("main").inert) return;
  // While an action is under way, its own answer must still be shown.
  if (isEdited || $("[aria-busy]")) $("#outdated").hidden = false;
  else makeAnew("The set-up was changed elsewhere. This is how it is now.");
});
if (sessionStorage.getItem("said")) toast(sessionStorage.getItem("said"));
sessionStorage.removeItem("said");
