// Every page works without this. It adds the theme switch, local times, live updates and the / key.
"use strict";

const root = document.documentElement;
const FOCUSABLE = "a, button, summary, [tabindex]";
const PAUSE = 1000;

if (localStorage.theme) root.dataset.theme = localStorage.theme;

function showLocalTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

// Swaps in new content, and keeps what the reader has opened, scrolled and focused.
function replace(old, fresh) {
  for (const details of old.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  const focused = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  showLocalTimes(fresh);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, number) => (box.scrollLeft = scrolled[number] ?? 0));
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

async function follow(button) {
  let shown, pause = PAUSE;
  for (let live; (live = document.querySelector("[data-live]")); ) {
    button.hidden = false;
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden || button.ariaPressed === "false" || !getSelection().isCollapsed) continue;
    const started = performance.now();
    try {
      const text = await (await fetch(location.href)).text();
      const fresh = new DOMParser().parseFromString(text, "text/html").getElementById(live.id);
      if (text !== shown && !live.matches(":active")) {
        replace(live, fresh);
        shown = text;
      }
      button.textContent = "Live";
    } catch {
      button.textContent = "Offline";
    }
    button.classList.toggle("bad", button.textContent === "Offline");
    // A page that is slow to make is asked for less often, so that watching does not slow the crawl.
    pause = Math.max(PAUSE, 10 * (performance.now() - started));
  }
  button.hidden = true;
}

addEventListener("DOMContentLoaded", () => {
  showLocalTimes(document);
  const tab = document.querySelector("[aria-current]");
  tab?.parentElement.scrollTo(tab.offsetLeft + (tab.offsetWidth - innerWidth) / 2, 0);
  document.getElementById("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = localStorage.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  };
  const button = document.getElementById("live");
  button.onclick = () => {
    button.ariaPressed = String(button.ariaPressed === "false");
    button.textContent = button.ariaPressed === "true" ? "Live" : "Paused";
  };
  follow(button);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  const box = document.querySelector("input[type=search]");
  box ? box.select() : location.assign("/search");
  box?.focus();
});
