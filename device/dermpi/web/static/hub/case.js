// Keeps a half-written answer in this tab, through other pages, the idle lock and a restart of the hub.

const picture = document.querySelector(".look pinch-zoom img");
const form = document.getElementById("answer");

function pictureFailed() {
  document.querySelector(".unloaded").hidden = false;
}

picture?.addEventListener("error", pictureFailed);
if (picture?.complete && !picture.naturalWidth) pictureFailed();

if (form) {
  const key = `draft ${form.dataset.draft}`;
  const kept = ["form", "diagnosis", "action", "months", "urgency", "advice"];
  const keep = () => sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(kept.map((name) => [name, form.elements[name].value]))));
  const draft = JSON.parse(sessionStorage.getItem(key));

  if ("refused" in form.dataset) {
    keep();
    form.scrollIntoView({ block: "nearest" });
  } else if (draft && draft.form === form.dataset.sent) {
    sessionStorage.removeItem(key);
  } else if (draft) {
    for (const name of kept) form.elements[name].value = draft[name];
    form.closest("details").open = true;
  }
  form.addEventListener("input", keep);
  form.addEventListener("submit", keep);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    // Enter on a choice would send a diagnosis that is still being written.
    else if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
  });
}
