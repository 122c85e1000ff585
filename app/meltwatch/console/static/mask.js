// Set-up's mask, and how many of the recent pictures clipped or could not be measured.

import { $ } from "./server.js";

const CORNERS = 32;
const REMEMBERED = 200;
const form = $("#mask");
let recent = [];

function show(points) {
  $("#kept").setAttribute("points", (points ?? []).join(" "));
}

/** The ellipse within the box between two corners. */
export function drawMask([x1, y1], [x2, y2]) {
  const points = Array.from({ length: CORNERS }, (_, n) => {
    const angle = (2 * Math.PI * n) / CORNERS;
    return [x1 + x2 + (x2 - x1) * Math.cos(angle), y1 + y2 + (y2 - y1) * Math.sin(angle)].map((twice) => Math.round(5 * twice) / 10);
  });
  form.dataset.values = JSON.stringify({ ...JSON.parse(form.dataset.values), points });
  $("#apply-mask").disabled = Math.min(Math.abs(x2 - x1), Math.abs(y2 - y1)) < 8;
  show(points);
}

export function notePicture({ message, problem }) {
  if (!message.pool && !problem) return;
  const clipped = message.pool?.saturated > 0 || message.pool_problem === "saturated";
  recent = [...recent.slice(1 - REMEMBERED), { clipped, problem }];
  const share = (part) => `${Math.round((100 * part.length) / recent.length)}%`;
  const [clips, unmeasured] = [recent.filter((each) => each.clipped), recent.filter((each) => each.problem)];
  const lines = [];
  if (clips.length) lines.push(`The pool clips in ${share(clips)} of the recent pictures, so peak and mean read too low. Lower the exposure or gain.`);
  if (unmeasured.length) lines.push(`In ${share(unmeasured)} it is not measured: ${unmeasured.at(-1).problem}.`);
  $("#pool-problems").textContent = lines.join(" ") || "The pool is measured in every recent picture, and none clips.";
  $("#pool-problems").className = lines.length ? "warning" : "note";
}

show(JSON.parse(form.dataset.points));
