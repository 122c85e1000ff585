// The cell's state, wherever a page shows it.

import { $$ } from "./server.js";

export function showHeadline({ tone, word, detail }) {
  document.body.dataset.tone = tone;
  document.body.classList.remove("unreachable");
  for (const place of $$("[data-headline]")) {
    if (place.dataset.tone !== tone) {
      place.dataset.tone = tone;
      place.querySelector("use")?.setAttribute("href", `#icon-${tone}`);
    }
    for (const [selector, text] of [["b", word], ["span", detail]]) {
      const element = place.querySelector(selector);
      if (element && element.textContent !== text) element.textContent = text;
    }
  }
}

export function showLost(error) {
  showHeadline({ tone: "dead", word: "No connection", detail: `${error.message} Nothing here is live.` });
  document.body.classList.add("unreachable");
}

// A page out of view stops asking, so what it last knew must not be there when it comes back.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) showHeadline({ tone: "idle", word: "Paused", detail: "This page was out of view." });
});
