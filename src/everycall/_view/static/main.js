// The frame around every page: routing, the theme, and the keys that work everywhere.

import { h, refill } from "everycall/dom.js";
import { icon } from "everycall/icons.js";
import { currentRoute, go, link } from "everycall/route.js";
import { createRunPage } from "everycall/run.js";
import { createRunsPage } from "everycall/runs.js";
import { source } from "everycall/source.js";

const THEME = "everycall-theme";
const KEYS = [
  ["↑ ↓ j k", "Move through the rows"],
  ["← →", "Fold or unfold"],
  ["Home End", "First or last row"],
  ["n p", "Next or previous failure"],
  ["Enter", "Open the row; again, move into its details"],
  ["Esc", "Close the details"],
  ["/", "Search"],
  ["c", "Switch between timeline and charts"],
  ["t", "Switch between light and dark"],
  ["?", "Show these keys"],
];

/** Browsers may refuse storage to a page from file://; the theme then lasts until it is closed. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function followTheme() {
  root.dataset.theme =
    withStorage((storage) => storage.getItem(THEME)) ?? (prefersDark.matches ? "dark" : "light");
}

function switchTheme() {
  const theme = root.dataset.theme === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  const isSystems = (theme === "dark") === prefersDark.matches;
  withStorage((storage) => (isSystems ? storage.removeItem(THEME) : storage.setItem(THEME, theme)));
}

const help = h(
  "dialog",
  { "aria-label": "Keys", onclick: () => help.close() },
  h("h2", {}, "Keys"),
  h(
    "dl.facts",
    {},
    KEYS.map(([keys, meaning]) => [
      h(
        "dt",
        {},
        keys.split(" ").map((key) => h("kbd", {}, key)),
      ),
      h("dd", {}, meaning),
    ]),
  ),
);
const tool = (name, label, onclick) =>
  h("button.tool", { "aria-label": label, title: label, onclick }, icon(name));
const allRuns = h("a", { href: link({}) }, "All runs");
const problem = h("p.problem", { role: "status" });
const frame = { showProblem: (error) => refill(problem, error?.message) };
/** @type {Page | null} */
let page = null;
let pageRun;

function showRoute() {
  const route = currentRoute();
  const run = source.onlyRun ?? route.run;
  if (!page || run !== pageRun) {
    page?.close();
    page?.element.remove();
    frame.showProblem(null);
    pageRun = run;
    page = run ? createRunPage(frame, run) : createRunsPage(frame);
    document.body.append(page.element);
    page.focus();
  }
  // The way back keeps the list's filters.
  if (!run) allRuns.href = link(route);
  allRuns.hidden = !run || !source.live;
  page.update(route);
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select") || help.open)
    return;
  const actions = {
    "/": () => document.querySelector("input")?.focus(),
    "?": () => help.showModal(),
    t: switchTheme,
    c() {
      if (pageRun) go({ tab: !currentRoute().tab && "charts" });
    },
  };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

followTheme();
prefersDark.addEventListener("change", followTheme);
document.body.append(
  h(
    "header.top",
    {},
    h("span.brand", {}, icon("logo"), "everycall"),
    allRuns,
    problem,
    tool("keys", "Keys (?)", () => help.showModal()),
    tool("theme", "Light or dark (t)", switchTheme),
  ),
  help,
);
addEventListener("hashchange", showRoute);
addEventListener("keydown", onKey);
showRoute();
