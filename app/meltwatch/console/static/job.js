// A job's defect map: pointing at a spot names it, and a click opens its frames.

import { $ } from "./server.js";

const map = $("#map");
const NAMES = { x_mm: ["x", " mm"], y_mm: ["y", " mm"], level: ["layer", ""], into_s: ["after", " s"] };

function spotAt({ target: field, clientX, clientY }) {
  if (!field.matches(".field")) return null;
  const box = field.getBoundingClientRect();
  const along = (axis, share) => {
    const bin = Math.min(Math.max(Math.floor(share * axis.bins), 0), axis.bins - 1);
    return { ...axis, bin, from: axis.low + bin * axis.step, to: axis.low + (bin + 1) * axis.step };
  };
  return {
    field,
    across: along(JSON.parse(field.dataset.across), (clientX - box.left) / box.width),
    up: along(JSON.parse(field.dataset.up), (box.bottom - clientY) / box.height),
  };
}

function describe({ name, from, to }) {
  const last = name === "level" ? to - 1 : to;
  return `${NAMES[name][0]} ${from}${last > from ? ` to ${last}` : ""}${NAMES[name][1]}`;
}

map.addEventListener("pointermove", (event) => {
  const spot = spotAt(event);
  if (!spot) return;
  const { field, across, up } = spot;
  const [width, height] = [field.width.baseVal.value / across.bins, field.height.baseVal.value / up.bins];
  const box = { x: across.bin * width, y: (up.bins - 1 - up.bin) * height, width, height };
  for (const [name, value] of Object.entries(box)) $("#map .cursor").setAttribute(name, value);
  $("#pointed").textContent = `${describe(up)}, ${describe(across)}: click to open`;
});

map.addEventListener("click", (event) => {
  const spot = spotAt(event);
  if (!spot) return;
  const query = new URLSearchParams({ job: map.dataset.job, view: spot.field.dataset.view });
  for (const name of ["across", "up"]) {
    query.append(name, spot[name].from);
    query.append(name, spot[name].to);
  }
  if ($("#layer")?.value) query.set("layer", $("#layer").value);
  location.assign(`/review/spot?${query}`);
});

for (const name of ["layer", "measure"]) {
  $(`#${name}`)?.addEventListener("change", ({ target }) => {
    const query = new URLSearchParams(location.search);
    if (target.value) query.set(name, target.value);
    else query.delete(name);
    location.search = query;
  });
}
