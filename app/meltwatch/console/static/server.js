// Talking to the console's server. Every request has a timeout, so a stuck server shows as dead.

const READ_MS = 2500;
const ACT_MS = 60000;

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

export async function request(url, options = {}, timeoutMs = ACT_MS) {
  let response;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  } catch {
    throw new Error("The console does not answer.");
  }
  if (response.status === 401) {
    location.assign(`/login?next=${encodeURIComponent(location.pathname + location.search)}`);
  }
  if (!response.ok) {
    const answer = await response.json().catch(() => ({}));
    throw new Error(answer.error ?? `The console refused that (${response.status}).`);
  }
  return response;
}

export const read = async (url, timeoutMs = READ_MS) => (await request(url, {}, timeoutMs)).json();

export async function post(name, values) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(values) };
  return (await request(`/api/${name}`, options)).json();
}

/** Post an action, put the server's question if it has one, and tell what came of it. Null if it was not done. */
export async function act(name, values = {}) {
  try {
    const answer = await post(name, values);
    if (answer.question) return confirm(answer.question) ? act(name, { ...values, sure: true }) : null;
    toast(answer.message);
    document.dispatchEvent(new CustomEvent("acted", { detail: { name, values, answer } }));
    return answer;
  } catch (error) {
    toast(error.message, true);
    document.dispatchEvent(new Event("refused"));
    return null;
  }
}

let toastTimer;

export function toast(message, failed = false) {
  const box = $("#toast");
  Object.assign(box, { textContent: message, className: failed ? "bad" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), failed ? 12000 : 5000);
}

/** Run `step` over and over while the page is in view, one run at a time. */
export async function repeat(periodMs, step, failed = () => {}) {
  for (;;) {
    const started = performance.now();
    await step().catch(failed);
    const took = performance.now() - started;
    await new Promise((wake) => setTimeout(wake, Math.max(periodMs - took, periodMs / 4)));
    if (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
  }
}
