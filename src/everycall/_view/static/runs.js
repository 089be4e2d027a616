// The list of runs.

import { choose, emptyState, h, refill, searchField } from "everycall/dom.js";
import { count, duration, moment } from "everycall/format.js";
import { badge } from "everycall/icons.js";
import { go, link } from "everycall/route.js";
import { poll, source } from "everycall/source.js";
import { costText, tokensText, unknownParts } from "everycall/totals.js";

const OUTCOMES = ["running", "ok", "error", "cancelled", "interrupted", "incomplete"];
const FIGURES = ["Duration", "Calls", "Attempts", "Failed", "Tokens", "Cost"];

export const runName = (run) => run.name || `Run ${run.id.slice(0, 8)}`;

/** @param {Run} run */
export function runDuration({ started_at, ended_at, outcome }, now) {
  const end = ended_at ?? (outcome === "running" ? now : null);
  return duration(end == null ? null : end - started_at);
}

/** @param {Run} run */
function drawRun(run, now) {
  const { totals } = run;
  const figures = [
    runDuration(run, now),
    count(totals.calls),
    count(totals.attempts),
    totals.failed ? badge("error", count(totals.failed)) : "0",
    tokensText(totals),
    h("span", { title: unknownParts(totals) || null }, costText(totals)),
  ];
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row" },
      h("a", { href: link({ run: run.id }) }, runName(run)),
      h("code", {}, run.id.slice(0, 8)),
    ),
    h("td", {}, badge(run.outcome, run.outcome)),
    h("td.started", {}, moment(run.started_at)),
    figures.map((figure, i) => h(`td.number.${FIGURES[i].toLowerCase()}`, {}, figure)),
  );
}

/**
 * @param {RunsAnswer} answer
 * @param {Route} route
 */
function drawRuns({ runs, skipped, total }, route, now) {
  if (!runs.length && (route.q || route.outcome || route.failed || skipped)) {
    const hint =
      "Search looks at a run's name and id, and at its models, providers, steps, sessions and side tasks.";
    return emptyState("No run matches", h("p", {}, hint), h("a", { href: link({}) }, "Show all runs"));
  }
  if (!runs.length) {
    return emptyState(
      "No runs yet",
      h("p", {}, "Record one, and it will appear here:"),
      h("pre", {}, "everycall run your_script.py"),
    );
  }
  const page = Math.max(1, Number(route.page) || 1);
  const turn = (to, text) => h("a", { href: link({ ...route, page: to }) }, text);
  const heading = (selector, text) => h(selector, { scope: "col" }, text);
  const headings = [
    [heading("th", "Run"), heading("th.outcome", "Outcome"), heading("th.started", "Started")],
    FIGURES.map((text) => heading(`th.number.${text.toLowerCase()}`, text)),
  ];
  return [
    h(
      "table.runs",
      {},
      h("thead", {}, h("tr", {}, headings)),
      h(
        "tbody",
        {},
        runs.map((run) => drawRun(run, now)),
      ),
    ),
    h(
      "nav.pages",
      { "aria-label": "Pages" },
      h("span", {}, `${count(skipped + 1)} to ${count(skipped + runs.length)} of ${count(total)}`),
      skipped > 0 && turn(page - 1, "← Newer"),
      skipped + runs.length < total && turn(page + 1, "Older →"),
    ),
  ];
}

/** @returns {Page} */
export function createRunsPage(frame) {
  let stop = () => {};
  const filter = (changes, options) => go({ ...changes, page: null }, options);
  const search = searchField("Search runs", (q, replace) => filter({ q }, { replace }));
  const outcome = h(
    "select",
    { "aria-label": "Outcome", onchange: () => filter({ outcome: outcome.value }) },
    h("option", { value: "" }, "Any outcome"),
    OUTCOMES.map((name) => h("option", {}, name)),
  );
  const failed = h(
    "button.chip",
    { onclick: () => filter({ failed: failed.ariaPressed !== "true" && 1 }) },
    "With failed attempts",
  );
  const store = h("code.store");
  const list = h("div");
  const links = () => [...(list.querySelector("tbody")?.querySelectorAll("a") ?? [])];
  const onkeydown = (event) => {
    const letters = event.target === search ? {} : { j: 1, k: -1 };
    const step = { ArrowDown: 1, ArrowUp: -1, ...letters }[event.key];
    if (!step || event.target === outcome) return;
    event.preventDefault();
    (links()[links().indexOf(event.target) + step] ?? (step < 0 ? search : null))?.focus();
  };
  const element = h(
    "main.runs-page",
    { onkeydown, tabindex: -1 },
    h(
      "div",
      {},
      h("div.title", {}, h("h1", {}, "Runs"), store),
      h("div.toolbar", {}, search, outcome, failed),
      list,
    ),
  );

  function update(route) {
    document.title = "Runs · everycall";
    search.show(route.q);
    choose(outcome, route.outcome);
    failed.ariaPressed = String(Boolean(route.failed));
    /** @type {RunsAnswer} */
    let latest;
    stop();
    stop = poll(async (stopped) => {
      const answer = await source.runs({ ...route, since: latest?.marker });
      if (stopped()) return;
      if (!answer.unchanged) latest = answer;
      frame.showProblem(null);
      refill(store, latest.store);
      const focused = list.contains(document.activeElement) && document.activeElement?.getAttribute("href");
      refill(list, drawRuns(latest, route, answer.now));
      if (focused)
        links()
          .find((each) => each.getAttribute("href") === focused)
          ?.focus({ preventScroll: true });
      return 1500;
    }, frame.showProblem);
  }

  return { element, update, focus: () => element.focus(), close: () => stop() };
}
