// What the three apps' pages share: following a workflow, and taking a click only once.

export const part = (id) => document.getElementById(id);

/** Lists the workflow's steps as they happen, and calls `changed` after each. */
export function follow(url, changed = refresh) {
  const source = new EventSource(url);
  let recovery;
  source.onmessage = ({ data }) => {
    const step = document.createElement("li");
    step.textContent = JSON.parse(data);
    part("steps").append(step);
    changed();
  };
  source.addEventListener("progress", ({ data }) => {
    const { done, total } = JSON.parse(data);
    Object.assign(part("progress"), { hidden: false, value: done, max: total || 1 });
  });
  source.addEventListener("status", ({ data }) => {
    source.close();
    const { status, detail } = JSON.parse(data);
    const failure = status === "failed" ? "Something went wrong, and it has stopped." : "";
    part("ending").textContent = detail ?? failure;
    part("offline").hidden = true;
    changed();
  });
  source.onopen = () => {
    recovery = setTimeout(() => (part("offline").hidden = true), 3000);
  };
  source.onerror = () => {
    clearTimeout(recovery);
    part("offline").hidden = false;
  };
}

let refreshing = Promise.resolve();
let isQueued = false;

/** Fetches the page again, and swaps those parts whose `data-version` has changed. */
function refresh() {
  if (isQueued) return;
  isQueued = true;
  refreshing = refreshing.then(async () => {
    isQueued = false;
    const html = await (await fetch(location.href, { headers: { Accept: "text/html" } })).text();
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const fresh of page.querySelectorAll("[data-version]")) {
      const shown = part(fresh.id);
      if (shown && shown.dataset.version !== fresh.dataset.version) shown.replaceWith(fresh);
    }
  }).catch(() => (part("offline").hidden = false));
}

document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy === "true") {
    event.preventDefault();
    event.stopPropagation();
  }
  event.target.ariaBusy = "true";
}, { capture: true });

window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = "false";
});

if (part("steps")?.dataset.events) follow(part("steps").dataset.events);
