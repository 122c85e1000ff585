// The live picture with the pool's outline, for the Live and Set-up pages.

import { $, read, repeat } from "./server.js";

const PERIOD_MS = 50;

/** `onAnswer` gets each answer; its `frame` is null unless the picture has just changed. */
export function followPool(onAnswer, onFailure = () => {}, isFrozen = () => false) {
  const [pool, image, overlay] = [$("#pool"), $("#pool img"), $("#pool .overlay")];
  let shownUs = 0;
  let shownAt = null;

  function veil(text, isStale) {
    pool.classList.toggle("stale", isStale);
    Object.assign($("#pool .veil"), { textContent: text, hidden: !text });
  }

  const notLive = () => veil(shownAt ? `Not live: last picture at ${shownAt}` : "No picture yet", true);

  async function step() {
    if (isFrozen()) return;
    const answer = await read(`/api/picture?shown_us=${shownUs}`);
    const { frame } = answer;
    if (frame) {
      [shownUs, shownAt] = [frame.message.t_us, frame.time];
      Object.assign(image, { src: frame.picture, hidden: false });
      overlay.setAttribute("viewBox", `0 0 ${frame.size.join(" ")}`);
      $("#pool .edge").setAttribute("d", frame.outline);
      $("#pool .edge").classList.toggle("unmeasured", Boolean(frame.problem));
    }
    if (!answer.fresh) notLive();
    else if (frame) veil(frame.message.verdict === "idle" ? "Laser off" : frame.problem ? `Not measured: ${frame.problem}` : "", false);
    onAnswer(answer);
  }

  repeat(PERIOD_MS, step, (error) => {
    notLive();
    onFailure(error);
  });
}
