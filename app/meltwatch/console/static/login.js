// The sign-in page.

import { $, act } from "./server.js";

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await act("login", Object.fromEntries(new FormData(event.target))))) return;
  const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.assign(next.origin === location.origin ? next : "/");
});

$("#sign-out")?.addEventListener("click", async () => (await act("logout")) && location.reload());
