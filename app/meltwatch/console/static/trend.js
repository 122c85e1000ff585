// A value over the last minute. The line breaks wherever there was no value.

import { caption, colour, prepare, rule } from "./canvas.js";

const SPAN_S = 60;
const LONGEST_STEP_US = 1.5e6;
const [LEFT, RIGHT, TOP, BOTTOM] = [46, 12, 14, 22];

/** `points` are [t_us, value or null, flagged]; `limits` are [value, name] to draw as dashes. */
export function drawTrend(canvas, { points, nowUs, ticks, limits, line }) {
  const { pen, width, height } = prepare(canvas);
  const [low, high, floor, end] = [ticks[0], ticks.at(-1), height - BOTTOM, width - RIGHT];
  const x = (tUs) => end - ((nowUs - tUs) / 1e6 / SPAN_S) * (end - LEFT);
  const y = (value) => floor - ((value - low) / (high - low)) * (floor - TOP);

  for (const tick of ticks) {
    rule(pen, LEFT, y(tick), end, y(tick), "rule");
    caption(pen, String(tick), LEFT - 6, y(tick), "right");
  }
  for (let ago = 0; ago <= SPAN_S; ago += 15) {
    caption(pen, ago ? `−${ago} s` : "now", x(nowUs - ago * 1e6), floor + 13, "center");
  }

  const visible = points.filter(([tUs]) => x(tUs) >= LEFT);
  pen.fillStyle = colour("most");
  for (const [tUs] of visible.filter(([, , flagged]) => flagged)) {
    pen.globalAlpha = 0.16;
    pen.fillRect(x(tUs) - 1, TOP, 2, floor - TOP);
    pen.globalAlpha = 1;
    pen.fillRect(x(tUs) - 1, TOP - 10, 2.5, 7);
  }

  pen.beginPath();
  let previousUs = -Infinity;
  for (const [tUs, value] of visible) {
    if (value !== null && tUs - previousUs > LONGEST_STEP_US) pen.moveTo(x(tUs) - 1, y(value));
    if (value !== null) pen.lineTo(x(tUs), y(value));
    previousUs = value === null ? -Infinity : tUs;
  }
  Object.assign(pen, { strokeStyle: colour(line), lineWidth: 1.6 });
  pen.stroke();

  for (const [value, name] of limits) {
    rule(pen, LEFT, y(value), end, y(value), "some", [5, 4]);
    const middle = y(value) + (y(value) < TOP + 16 ? 10 : -9);
    pen.fillStyle = colour("panel");
    pen.fillRect(LEFT, middle - 7, pen.measureText(name).width + 8, 14);
    caption(pen, name, LEFT + 4, middle, "left", "some");
  }
}

/** Round values, a few of them, that enclose `values`. */
export function ticksFor(values) {
  if (!values.length) return [0, 1];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const least = Math.max(high - low, Math.abs(high) / 10, 1e-3) / 4;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
  const first = Math.floor(low / step);
  const count = Math.floor(high / step) + 2 - first;
  return Array.from({ length: count }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}
