// What every page does. All of it listens on the document, so replaced parts need no setting up.

import "./keyboard.js";
import "./zoom.js";
import { dismissLater } from "./requests.js";

// What was revealed stays so across the pages of one examination, and for no other.
function setPrivacy(state) {
  document.body.dataset.privacy = state;
  sessionStorage.revealed = state === "off" ? document.body.dataset.subject : "";
}

const actions = {
  "[data-opens]": (button) => document.getElementById(button.dataset.opens).showModal(),
  "[data-closes]": (button) => button.closest("dialog").close(),
  "[data-back]": () => (history.length > 1 ? history.back() : location.assign("/")),
  "[data-print]": () => print(),
  "button[data-privacy]": (button) => setPrivacy(button.dataset.privacy),
};

// A gloved finger often lands twice. The second tap must not press what the first has put under it.
const BOUNCE_MS = 450;
const BOUNCE_PIXELS = 40;
let lastTarget;

addEventListener(
  "click",
  (event) => {
    if (!event.detail) return; // from a key or a script
    const [at, x, y] = JSON.parse(sessionStorage.lastTap ?? "[0, 0, 0]");
    const again = Math.abs(Date.now() - at) < BOUNCE_MS && Math.hypot(event.clientX - x, event.clientY - y) < BOUNCE_PIXELS;
    const sameView = lastTarget?.checkVisibility() && lastTarget.closest("dialog") === event.target.closest("dialog");
    if (again && !sameView && !event.target.closest("touch-keyboard")) {
      event.preventDefault();
      return event.stopImmediatePropagation();
    }
    lastTarget = event.target;
    sessionStorage.lastTap = JSON.stringify([Date.now(), event.clientX, event.clientY]);
  },
  { capture: true },
);

document.addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(actions)) {
    const button = target.closest(selector);
    if (button) act(button);
  }
});

document.addEventListener("change", ({ target }) => {
  if (!target.closest("[data-submits]")) return;
  // Changing a filter is no step for Back to undo.
  const address = new URL(target.form.action);
  address.search = new URLSearchParams(new FormData(target.form));
  location.replace(address);
});

// Nor may it send a form twice. A download leaves the page in place, so a form frees itself again.
addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || (event.submitter?.formMethod || form.getAttribute("method")) !== "post") return;
  if (form.ariaBusy === "true") return event.preventDefault();
  form.ariaBusy = "true";
  if (form.id !== "capture") setTimeout(() => (form.ariaBusy = null), 5000);
});

// A page that the browser kept for its Back button may be from before the lock.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// A page that answers a form takes the address of one that can be fetched, so nothing is ever sent again.
if ("address" in document.body.dataset) history.replaceState(null, "", document.body.dataset.address || location.href);

/** For a page that has just arrived. */
export function settle() {
  const { subject } = document.body.dataset;
  if (subject && sessionStorage.revealed === subject) setPrivacy("off");
  document.querySelector("dialog[data-open]")?.showModal();
  document.querySelector("[data-refused] [aria-invalid]")?.scrollIntoView({ block: "nearest" });
  document.querySelectorAll(".toasts .notice").forEach(dismissLater);
}

settle();
