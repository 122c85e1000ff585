// One clip under review: its picture, its scores, a scrubber, and the marked stretch.

import { colour, prepare, rule } from "./canvas.js";
import { $, read } from "./server.js";

const PLAY_MS = 50;
const [image, veil, strip, scrubber] = ["#still img", "#still .veil", "#strip", "#scrubber"].map($);

export class Viewer {
  frames = [];
  index = 0;
  /** The first and last `seq` that a label would go to, or null for the frame on show. */
  stretch = null;
  heat = false;
  #item = null;
  #clip = {};
  #player = null;

  constructor() {
    let from = null;
    const pointed = ({ offsetX }) => this.#within(Math.floor((offsetX / strip.clientWidth) * this.frames.length));
    strip.addEventListener("pointerdown", (event) => {
      strip.setPointerCapture(event.pointerId);
      this.go((from = pointed(event)));
    });
    strip.addEventListener("pointermove", (event) => {
      if (from === null || pointed(event) === this.index) return;
      this.index = pointed(event);
      this.mark(this.frames[from].seq, this.frame.seq);
    });
    strip.addEventListener("lostpointercapture", () => (from = null));
    scrubber.addEventListener("input", () => this.go(scrubber.valueAsNumber));
    image.addEventListener("load", () => this.#veil(""));
    image.addEventListener("error", () => this.#veil(this.heat ? "No model fits this frame, so there is no heat map" : "This picture is gone"));
    new ResizeObserver(() => this.#drawStrip()).observe(strip);
  }

  get frame() {
    return this.frames[this.index];
  }

  /** What a label would go to. An alarm or a frame can be labelled though its pixels are gone. */
  get selection() {
    const [first_seq, last_seq] = this.stretch ?? [this.frame.seq, this.frame.seq];
    return { run: this.#item.run, first_seq, last_seq };
  }

  async open(item) {
    this.stop();
    await this.#load(item);
    const range = [item.first_seq, item.last_seq];
    const own = this.frames.filter(({ seq }) => seq >= range[0] && seq <= range[1]);
    const worst = own.reduce((best, each) => (each.score > best.score ? each : best), own[own.length >> 1]);
    this.stretch = item.whole || !worst ? range : null;
    this.go(Math.max(this.frames.indexOf(worst), 0));
  }

  /** Read the labels again, and stay on the same frame. */
  async reload() {
    const seq = this.frame?.seq;
    await this.#load(this.#item);
    this.go(Math.max(this.frames.findIndex((each) => each.seq >= seq), 0));
  }

  go(index) {
    this.index = this.#within(index);
    this.#show();
  }

  mark(a, b) {
    this.stretch = [Math.min(a, b), Math.max(a, b)];
    this.#show();
  }

  unmark() {
    if (this.frame) this.stretch = null;
    this.#show();
  }

  toggleHeat() {
    this.heat = !this.heat;
    this.#show();
  }

  togglePlay() {
    if (this.#player) return this.stop();
    this.#player = setInterval(() => image.complete && this.go((this.index + 1) % this.frames.length), PLAY_MS);
  }

  stop() {
    this.#player = clearInterval(this.#player);
  }

  /** If this fails nothing changes, so a label still goes to the frames on show. */
  async #load(item) {
    const { run, first_seq, last_seq } = item;
    this.#clip = await read(`/api/clip?${new URLSearchParams({ run, first_seq, last_seq })}`, 20000);
    [this.#item, this.frames] = [item, this.#clip.frames];
  }

  #within(index) {
    return Math.max(Math.min(index, this.frames.length - 1), 0);
  }

  #veil(text) {
    Object.assign(veil, { textContent: text, hidden: !text });
    image.hidden = Boolean(text);
  }

  #show() {
    const { frame, stretch } = this;
    $("#selection").textContent = stretch && stretch[0] < stretch[1] ? `frames ${stretch.join(" to ")}` : `frame ${this.selection.first_seq}`;
    $("#frame").textContent = frame ? `Frame ${frame.seq}` : "No frames";
    $("#where").textContent = frame ? `${frame.time} · ${frame.job ?? "no job"} · ${frame.place}` : "";
    $("#hint").textContent = this.heat ? "Blue: what raised the model's score" : "Drag across the scores to mark a stretch";
    const score = frame?.score?.toFixed(2);
    Object.assign($("#judged"), {
      hidden: !frame,
      textContent: score ? `judged ${frame.verdict}, score ${score}` : frame?.verdict,
      className: `tag ${frame?.verdict === "defect" ? "bad" : ""}`,
    });
    Object.assign($("#labelled"), { hidden: !frame?.label, textContent: `labelled ${frame?.label}` });
    $("#cropped").hidden = !frame?.cropped;
    Object.assign(scrubber, { max: Math.max(this.frames.length - 1, 0), value: this.index });
    if (frame) {
      const { run, seq } = frame;
      image.src = `/api/frame.png?${new URLSearchParams({ run, seq, white: this.#clip.white, heat: this.heat })}`;
    } else {
      this.#veil("The pixels of these frames were not kept, or are gone");
    }
    this.#drawStrip();
  }

  #drawStrip() {
    const { pen, width, height } = prepare(strip);
    const [step, floor] = [width / this.frames.length, height - 9];
    const [bar, y] = [step > 4 ? step - 1 : step + 0.5, (score) => floor - score * (floor - 10)];
    const paint = (name, ...box) => {
      pen.fillStyle = colour(name);
      pen.fillRect(...box);
    };
    this.frames.forEach(({ seq, score, verdict, label }, index) => {
      const x = index * step;
      if (seq >= this.stretch?.[0] && seq <= this.stretch[1]) {
        paint("marked", x, 0, step + 0.5, floor);
        paint("accent", x, 0, step + 0.5, 4);
      }
      if (score !== null) paint(verdict === "defect" ? "most" : "muted", x, y(score) - 1, bar, floor - y(score) + 1);
      if (label) paint(label === "ok" ? "good" : "hatch", x, floor + 3, step + 0.5, 6);
    });
    if (!this.frame) return;
    const { threshold } = this.#clip;
    if (threshold) rule(pen, 0, y(threshold), width, y(threshold), "some", [5, 4]);
    paint("ink", (this.index + 0.5) * step - 1, 0, 2, floor);
  }
}
