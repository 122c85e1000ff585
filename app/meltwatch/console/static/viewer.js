// One clip under review: its picture, its scores, a scrubber, and the marked stretch.

import { colour, prepare, rule } from "./canvas.js";
import { REACTION_MS } from "./refresh.js";
import { $, read } from "./server.js";
import { still } from "./stills.js";

const PLAY_MS = 50;
const [pool, veil, strip, scrubber] = ["#still", "#still .veil", "#strip", "#scrubber"].map($);

function queryOf({ alarm, run, first_seq, last_seq }) {
  return new URLSearchParams(alarm ? { alarm } : { run, first_seq, last_seq });
}

const clipOf = (item) => read(`/api/${item.alarm ? "alarm-clip" : "clip"}?${queryOf(item)}`, 20000);

/** An item opens on its frame with the highest score. */
function worstOf({ frames }, { first_seq, last_seq }) {
  const own = frames.filter(({ seq }) => seq >= first_seq && seq <= last_seq);
  return own.reduce((best, each) => (each.score > best.score ? each : best), own[own.length >> 1]);
}

/** The picture, its heading and `selection` change together, once the picture is there. */
export class Viewer {
  item = null;
  frames = [];
  index = 0;
  /** The frames that a label goes to, as the page says. */
  selection = null;
  /** The first and last `seq` that are marked, "all" for the whole item, or null for one frame. */
  #marked = null;
  #heat = false;
  #clip = {};
  #prepared = {};
  #player = null;
  #opened = 0;
  #reloaded = 0;
  #holds = 0;
  #isDrawing = false;
  #isMissing = false;
  #movesByItself = false;
  #settlesAt = 0;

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
      this.#mark(this.frames[from].seq, this.frame.seq);
    });
    strip.addEventListener("lostpointercapture", () => (from = null));
    scrubber.addEventListener("input", () => this.go(scrubber.valueAsNumber));
    new ResizeObserver(() => this.#drawStrip()).observe(strip);
  }

  get frame() {
    return this.frames[this.index];
  }

  /** Why no label may be given just now, or null. */
  get refusal() {
    if (!this.selection || this.#holds || (this.#isDrawing && !this.#player)) return "the picture is still loading";
    if (performance.now() < this.#settlesAt) return "this picture has only just come up";
    if (this.#isMissing) return "the picture could not be shown";
    if (this.item.active && this.#marked === "all") return "this alarm is still active; wait for its end, or mark a stretch";
    return null;
  }

  get #stretch() {
    return this.#marked === "all" ? [this.item.first_seq, this.item.last_seq] : this.#marked;
  }

  /** Refuse labels until `work` is done, since another picture may come of it. */
  async holdFor(work) {
    this.#holds++;
    this.#showReadiness();
    try {
      return await work;
    } finally {
      this.#holds--;
      setTimeout(() => this.#showReadiness());
    }
  }

  /** Fetch an item's clip and first picture, so that it opens at once. */
  prepare(item) {
    const clip = clipOf(item);
    this.#prepared = { query: String(queryOf(item)), clip };
    clip.then((found) => this.#picture(worstOf(found, item), found), () => (this.#prepared = {}));
  }

  /** False if another was asked for meanwhile. If it fails, the earlier item stays on show. */
  async open(item, byItself) {
    this.stop();
    const [turn, { query, clip: prepared }] = [++this.#opened, this.#prepared];
    this.#prepared = {};
    const clip = await this.holdFor(query === String(queryOf(item)) ? prepared : clipOf(item));
    if (turn !== this.#opened) return false;
    [this.item, this.#clip, this.frames] = [clip.item ?? item, clip, clip.frames];
    const worst = worstOf(clip, this.item);
    // An alarm or a frame can be labelled though its pixels are gone.
    [this.#marked, this.#movesByItself] = [item.alarm || !worst ? "all" : null, byItself];
    this.go(this.frames.indexOf(worst));
    return true;
  }

  /** Read the labels and an alarm's extent again, and stay on the same frame. */
  async reload() {
    if (!this.item) return;
    const [turn, first] = [++this.#reloaded, this.#clip];
    const clip = await clipOf(this.item);
    if (turn !== this.#reloaded || first !== this.#clip) return;
    const seq = this.frame?.seq ?? this.item.first_seq;
    [this.item, this.#clip, this.frames] = [clip.item ?? this.item, { ...clip, ...first }, clip.frames];
    if (!this.frames.length) this.#marked ??= "all";
    this.#movesByItself ||= !this.#isDrawing;
    this.go(this.frames.findIndex((each) => each.seq >= seq));
  }

  go(index) {
    this.index = this.#within(index);
    this.#show();
  }

  markFrom() {
    if (this.frame) this.#mark(this.frame.seq, Math.max(this.#stretch?.[1] ?? 0, this.frame.seq));
  }

  markTo() {
    if (this.frame) this.#mark(Math.min(this.#stretch?.[0] ?? Infinity, this.frame.seq), this.frame.seq);
  }

  unmark() {
    if (this.frame) this.#marked = null;
    this.#show();
  }

  toggleHeat() {
    this.#heat = !this.#heat;
    this.#show();
    return this.#heat;
  }

  togglePlay() {
    if (this.#player || !this.frame) return this.stop();
    this.#player = setInterval(() => this.#isDrawing || this.go((this.index + 1) % this.frames.length), PLAY_MS);
  }

  stop() {
    this.#player = clearInterval(this.#player);
  }

  #mark(a, b) {
    this.#marked = [Math.min(a, b), Math.max(a, b)];
    this.#show();
  }

  #within(index) {
    return Math.max(Math.min(index, this.frames.length - 1), 0);
  }

  #picture(frame, { white } = this.#clip) {
    return frame && still(`/api/frame.png?${new URLSearchParams({ run: frame.run, seq: frame.seq, white, heat: this.#heat })}`);
  }

  async #show() {
    if (!this.item) return;
    Object.assign(scrubber, { max: Math.max(this.frames.length - 1, 0), value: this.index });
    this.#drawStrip();
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    this.#showReadiness();
    const wanted = () => [this.item.run, this.frame?.seq, this.#heat].join();
    let asked, image;
    while (asked !== wanted()) [asked, image] = [wanted(), await this.#picture(this.frame)];
    this.#isDrawing = false;
    this.#showPicture(image);
    this.#showSelection();
    this.#showReadiness();
    if (!this.#heat) for (const step of [1, 2, -1]) this.#picture(this.frames[this.index + step]);
  }

  #showPicture(image) {
    const { frame } = this;
    this.#isMissing = Boolean(frame && !image);
    if (image?.parentElement !== pool) {
      pool.querySelector("img")?.remove();
      if (image) pool.prepend(image);
    }
    const missing = this.#heat ? "No model fits this frame, so there is no heat map" : "This picture could not be loaded";
    Object.assign(veil, { hidden: Boolean(image), textContent: frame ? missing : "The pixels of these frames were not kept, or are gone" });
    $("#frame").textContent = frame ? `Frame ${frame.seq}` : "No frames";
    const signals = Object.entries(frame?.signals ?? {}).map(([name, value]) => ` · ${name} ${Number(value.toPrecision(5))}`);
    $("#where").textContent = frame ? `${frame.time} · ${frame.job ?? "no job"} · ${frame.place}${signals.join("")}` : "";
    $("#hint").textContent = this.#heat ? "Blue: what raised the model's score" : "Drag across the scores to mark a stretch";
    const score = frame?.score?.toFixed(2);
    Object.assign($("#judged"), {
      hidden: !frame,
      textContent: score ? `judged ${frame.verdict}, score ${score}` : frame?.verdict,
      className: `tag ${frame?.verdict === "defect" ? "bad" : ""}`,
    });
    Object.assign($("#labelled"), { hidden: !frame?.label, textContent: `labelled ${frame?.label}` });
    $("#cropped").hidden = !frame?.cropped;
  }

  #showSelection() {
    const [first_seq, last_seq] = this.#stretch ?? [this.frame.seq, this.frame.seq];
    const selection = { run: this.item.run, first_seq, last_seq };
    if (this.#movesByItself && JSON.stringify(selection) !== JSON.stringify(this.selection)) {
      this.#settlesAt = performance.now() + REACTION_MS;
      setTimeout(() => this.#showReadiness(), REACTION_MS + 5);
    }
    [this.selection, this.#movesByItself] = [selection, false];
    const text = first_seq < last_seq ? `frames ${first_seq} to ${last_seq}` : `frame ${first_seq}`;
    $("#selection").textContent = this.item.active && this.#marked === "all" ? `${text}, so far` : text;
  }

  #showReadiness() {
    pool.ariaBusy = this.#holds > 0 || this.#isDrawing;
    $("#kinds").ariaDisabled = Boolean(this.refusal);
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
      if (seq >= this.#stretch?.[0] && seq <= this.#stretch[1]) {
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
