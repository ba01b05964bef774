// What the three apps' pages share: following a workflow, and taking a click only once.

export const part = (id) => document.getElementById(id);

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Lists the workflow's steps as they happen, and calls `changed` after each.
 *
 * Over HTTP/1.1 a browser has six connections to a site, and a stream holds one. So the visible
 * pages take turns at three places, and a hidden one has none.
 */
export async function follow(url, changed = refresher(swapParts)) {
  const place = `stream ${Math.floor(Math.random() * 3)}`;
  const isWanted = async () => (await navigator.locks.query()).pending.some(({ name }) => name === place);
  let hasEnded = false;
  while (!hasEnded) {
    while (document.hidden) await pause(500);
    await navigator.locks.request(place, async () => {
      const source = listen(url, changed, () => (hasEnded = true));
      do await pause(2000);
      while (source.readyState !== source.CLOSED && !document.hidden && !(await isWanted()));
      source.close();
    });
  }
}

function listen(url, changed, ended) {
  const source = new EventSource(url);
  let heard = 0;
  let recovery;
  source.onmessage = ({ data }) => {
    if (heard++ < part("steps").children.length) return;  // A new stream begins with the first.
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
    ended();
    changed();
  });
  source.onopen = () => {
    recovery = setTimeout(() => (part("offline").hidden = true), 1500);
  };
  source.onerror = () => {
    clearTimeout(recovery);
    part("offline").hidden = false;
  };
  return source;
}

/** Returns a function that has `load` run once more, and again until it has succeeded. */
export function refresher(load) {
  let isDue = false;
  let isRunning = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      isDue = false;
      const hasFailed = await load().then(() => false, () => true);
      part("offline").hidden = !hasFailed;
      if (hasFailed) await pause(2000);
      isDue ||= hasFailed;
    }
    isRunning = false;
  };
}

/** Fetches the page again, and swaps those parts whose `data-version` has changed. */
async function swapParts() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of page.querySelectorAll("[data-version]")) {
    const shown = part(fresh.id);
    if (shown && shown.dataset.version !== fresh.dataset.version) shown.replaceWith(fresh);
  }
  if (!response.ok || page.querySelector("[data-is-unknown]")) throw new Error("Not known yet");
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
