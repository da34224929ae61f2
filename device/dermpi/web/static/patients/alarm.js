// An urgent answer shows on a page that nobody is touching, the locked one too.

const EVERY_MS = 15000;
const strip = document.querySelector(".alarm");
let shown = strip.textContent.trim();

async function refresh() {
  const response = await fetch(strip.dataset.source, { redirect: "error" });
  if (!response.ok) return;
  const fresh = document.createElement("div");
  fresh.innerHTML = await response.text();
  if (fresh.textContent.trim() === shown) return; // or a screen reader would say it again
  shown = fresh.textContent.trim();
  strip.replaceChildren(...fresh.childNodes);
}

setInterval(() => refresh().catch(() => {}), EVERY_MS);
