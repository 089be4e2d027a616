// The frame around every page: routing, the theme, and the keys that work everywhere.

import { createComparePage } from "everycall/compare.js";
import { h, refill } from "everycall/dom.js";
import { icon } from "everycall/icons.js";
import { createOverviewPage } from "everycall/overview.js";
import { currentRoute, followAddress, go, link } from "everycall/route.js";
import { createRunPage } from "everycall/run.js";
import { createRunsPage } from "everycall/runs.js";
import { createSearchPage } from "everycall/search.js";
import { source } from "everycall/source.js";

/** The pages about the whole store, by their `view` in the address. */
const VIEWS = [
  { view: "", title: "Runs", create: createRunsPage },
  { view: "overview", title: "Overview", create: createOverviewPage },
  { view: "search", title: "Search", create: createSearchPage },
  { view: "compare", title: "Compare", create: createComparePage },
];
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
  ["f", "Switch between timeline and findings"],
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
const viewLinks = new Map(
  VIEWS.map((each) => [each, h("a", { href: link({ view: each.view }) }, each.title)]),
);
const problem = h("p.problem", { role: "status" });
const frame = { showProblem: (error) => refill(problem, error?.message) };
/** @type {Page | null} */
let page = null;
/** @type {string | typeof VIEWS[0]} The id of the run that is shown, or the view. */
let shown;

/** @param {Route} route */
const subjectOf = (route) =>
  source.onlyRun ?? (route.run || (VIEWS.find(({ view }) => view === route.view) ?? VIEWS[0]));

function showRoute({ arrived, left }) {
  const route = currentRoute();
  const subject = subjectOf(route);
  if (!page || subject !== shown) {
    // The way back to a view keeps its filters and its place.
    if (typeof shown === "object") viewLinks.get(shown)?.setAttribute("href", link(left));
    page?.close();
    page?.element.remove();
    frame.showProblem(null);
    shown = subject;
    page = typeof subject === "string" ? createRunPage(frame, subject) : subject.create(frame);
    document.body.append(page.element);
    page.focus();
  }
  for (const [each, anchor] of viewLinks) {
    anchor.ariaCurrent = each === subject ? "page" : null;
    if (each === subject) anchor.href = link({ view: each.view });
  }
  page.update(route, arrived);
}

function switchTab(tab) {
  if (typeof shown === "string") go({ tab: currentRoute().tab !== tab && tab });
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select") || help.open)
    return;
  const actions = {
    "/": () => document.querySelector("input")?.focus(),
    "?": () => help.showModal(),
    t: switchTheme,
    c: () => switchTab("charts"),
    f: () => switchTab("findings"),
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
    source.live && h("nav.views", { "aria-label": "Views" }, [...viewLinks.values()]),
    problem,
    tool("keys", "Keys (?)", () => help.showModal()),
    tool("theme", "Light or dark (t)", switchTheme),
  ),
  help,
);
addEventListener("keydown", onKey);
followAddress(showRoute);
