// The pages work without this. It keeps them fresh, and spares a few clicks.

let isLeaving = false;

// A second click on a form that is on its way would only repeat it.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.closest(".tenuto") || form.getAttribute("method") !== "post") return;
  if (form.ariaBusy === "true") event.preventDefault();
  form.ariaBusy = "true";
  isLeaving = true;
});

window.addEventListener("pageshow", () => {
  isLeaving = false;
  for (const form of document.querySelectorAll(".tenuto form")) form.ariaBusy = "false";
});

document.querySelector("[data-choose-all]")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll("[name=chosen]")) box.checked = target.checked;
});

document.querySelector("[data-go-on]")?.requestSubmit();

const live = document.querySelector("[data-live]");
const controls = () => [...live.querySelectorAll("a, button")];
const nameOf = (control) => [control.href ?? control.form.getAttribute("action"), control.ariaLabel, control.value].join();

function replace(fresh) {
  const focused = controls().find((each) => each === document.activeElement);
  const namesakes = () => controls().filter((each) => nameOf(each) === nameOf(focused));
  const place = focused && namesakes().indexOf(focused);
  live.dataset.live = fresh.dataset.live;
  live.replaceChildren(...fresh.childNodes);
  if (focused) namesakes()[place]?.focus({ preventScroll: true });
}

// A row must not move between someone's aim and their click, nor a text while they copy it.
const isInUse = () => isLeaving || live.querySelector("button:hover, :active") || !getSelection().isCollapsed;

async function refresh() {
  const stale = document.querySelector("[data-stale]");
  try {
    if (!document.hidden && !isLeaving) {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20_000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = page.querySelector("[data-live]");
      stale.hidden = Boolean(fresh);
      if (fresh && !isInUse()) replace(fresh);
    }
  } catch {
    stale.hidden = isLeaving;
  }
  setTimeout(refresh, live.dataset.live * 1000);
}

if (live) setTimeout(refresh, live.dataset.live * 1000);
