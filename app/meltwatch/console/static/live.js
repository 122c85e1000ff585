// The Live page.

import { showHeadline, showLost } from "./headline.js";
import { followPool } from "./pool.js";
import { $, read, repeat } from "./server.js";
import { drawTrend, ticksFor } from "./trend.js";

const FLAG_HOLD_MS = 700;
const READINGS_MS = 250;

let flaggedAt = -Infinity;
let readAt = -Infinity;
let unlogged = []; // frames shown here that the verdict log, a second behind, does not have yet

function showReadings(message) {
  const { pool, score } = message ?? {};
  const size = (value, power = "") =>
    pool ? `${value.toFixed(pool.unit === "mm" ? 2 : 0)} ${pool.unit}${power}` : "–";
  $("#width").textContent = size(pool?.width);
  $("#length").textContent = size(pool?.length);
  $("#area").textContent = size(pool?.area, "²");
  $("#peak").textContent = pool ? `${pool.saturated ? "≥ " : ""}${pool.peak.toFixed(0)}${pool.celsius ? " °C" : ""}` : "–";
  $("#score").textContent = score?.toFixed(2) ?? "–";
}

function onAnswer({ headline, frame, fresh }) {
  const now = performance.now();
  if (frame?.message.defect) flaggedAt = now;
  // One flagged frame would be gone before anyone could read it.
  const holding = now - flaggedAt < FLAG_HOLD_MS && $("#verdict").dataset.tone === "warning";
  if (!(holding && headline.tone === "ok")) showHeadline(headline);
  if (!fresh) return showReadings(null);
  if (!frame) return;
  unlogged = [...unlogged.slice(-100), frame.message];
  if (now - readAt > READINGS_MS) {
    readAt = now;
    showReadings(frame.message);
  }
}

function valueOf({ verdict, settings, pool, context }, measure) {
  // After a change of settings the unit may be another.
  if (verdict === "idle" || settings !== unlogged[0].settings) return null;
  return pool?.[measure] ?? context?.signals?.[measure.replace("signals.", "")] ?? null;
}

async function drawTrends() {
  const chooser = $("#measure");
  const measure = chooser.value;
  const trend = await read(`/api/trend?${new URLSearchParams({ measure })}`);
  const { points, unit, measures, now_us: nowUs, threshold } = trend;
  const band = trend.band ? [trend.band.low, trend.band.high] : [];
  for (const [name, title] of measures) {
    if (![...chooser.options].some((each) => each.value === name)) chooser.add(new Option(title, name));
  }
  const loggedUs = (points.at(-1)?.[0] ?? 0) + 2e5;
  for (const message of unlogged) {
    if (message.t_us > loggedUs) points.push([message.t_us, message.score, message.defect, valueOf(message, measure)]);
  }
  drawTrend($("#scores"), {
    points,
    nowUs,
    ticks: [0, 0.25, 0.5, 0.75, 1],
    limits: threshold === null ? [] : [[threshold, `threshold ${threshold.toFixed(2)}`]],
    line: "accent",
  });
  const measured = points.map(([tUs, , , value]) => [tUs, value]);
  const values = measured.map(([, value]) => value).filter((value) => value !== null);
  drawTrend($("#measured"), {
    points: measured,
    nowUs,
    ticks: ticksFor([...values, ...band]),
    limits: band.map((edge) => [edge, `band ${edge}`]),
    line: "second",
  });
  $("#unit").textContent = unit;
}

followPool(onAnswer, (error) => {
  showLost(error);
  showReadings(null);
});
repeat(400, drawTrends);
