// The list of runs.

import { choose, emptyState, h, refill, searchField } from "everycall/dom.js";
import { createFilters, filtersOf } from "everycall/filters.js";
import { count, duration, moment, plural } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { createListing, noRunsYet } from "everycall/listing.js";
import { currentRoute, filter, go, link } from "everycall/route.js";
import { get } from "everycall/source.js";
import { costText, noTotals, tokensText, unknownParts } from "everycall/totals.js";

const OUTCOMES = ["running", "ok", "error", "cancelled", "interrupted", "incomplete"];
/** The columns of figures, by the name of their order in the address. */
const FIGURES = {
  duration: "Duration",
  calls: "Calls",
  attempts: "Attempts",
  failed: "Failed",
  tokens: "Tokens",
  cost: "Cost",
};

export const runName = (run) => run.name || `Run ${run.id.slice(0, 8)}`;

/** @param {Run} run */
export function runDuration({ started_at, ended_at, outcome }, now) {
  const end = ended_at ?? (outcome === "running" ? now : null);
  return duration(end == null ? null : end - started_at);
}

/** @param {Run["totals"]} totals */
function drawFigures(totals, took = "") {
  const figures = {
    duration: took,
    calls: count(totals.calls),
    attempts: count(totals.attempts),
    failed: totals.failed ? badge("error", count(totals.failed)) : "0",
    tokens: tokensText(totals),
    cost: h("span", { title: unknownParts(totals) || null }, costText(totals)),
  };
  return Object.keys(FIGURES).map((name) => h(`td.number.${name}`, {}, figures[name]));
}

/** The cost of the attempts that pass the filters, beside that of the whole run. */
const drawPassing = (totals = noTotals()) =>
  h("td.number.passing", { title: plural(totals.attempts, "attempt") }, costText(totals));

/** The first run that is picked waits in the address for a second one. */
function pick(id) {
  const { pick: picked } = currentRoute();
  if (picked && picked !== id) location.hash = link({ view: "compare", a: picked, b: id });
  else go({ pick: !picked && id }, { replace: true });
}

/**
 * @param {Run} run
 * @param {Route} route
 * @param {RunsAnswer["passing"]} passing
 */
function drawRun(run, route, now, passing) {
  const label =
    route.pick && route.pick !== run.id ? "Compare with the picked run" : "Pick this run to compare";
  const picker = h(
    "button.tool",
    {
      "data-key": `pick ${run.id}`,
      "aria-label": label,
      title: label,
      "aria-pressed": String(route.pick === run.id),
      onclick: () => pick(run.id),
    },
    icon("compare"),
  );
  const href = link({ run: run.id, session: route["where.session"], model: route["where.model"] });
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row" },
      h("a", { href, "data-key": run.id }, runName(run)),
      " ",
      h("code", {}, run.id.slice(0, 8)),
    ),
    h("td", {}, badge(run.outcome, run.outcome)),
    h("td.started", {}, moment(run.started_at)),
    drawFigures(run.totals, runDuration(run, now)),
    passing && drawPassing(passing.by_run[run.id]),
    h("td.pick", {}, picker),
  );
}

/** A first click sorts names from A, and anything else from the largest. A second turns that round. */
function sortBy(sort) {
  const route = currentRoute();
  const ascending = sort === (route.sort ?? "started") ? !route.ascending : sort === "name";
  filter({ sort, ascending: ascending && 1 });
}

/** @param {Route} route */
function drawHeadings(route, hasFilters) {
  const direction = route.ascending ? "ascending" : "descending";
  const sortable = (selector, name, text) =>
    h(
      selector,
      { scope: "col", "aria-sort": name === (route.sort ?? "started") && direction },
      h("button", { "data-key": `sort ${name}`, onclick: () => sortBy(name) }, text),
    );
  return [
    sortable("th", "name", "Run"),
    h("th.outcome", { scope: "col" }, "Outcome"),
    sortable("th.started", "started", "Started"),
    Object.entries(FIGURES).map(([name, text]) => sortable(`th.number.${name}`, name, text)),
    hasFilters && h("th.number.passing", { scope: "col" }, "Filtered cost"),
    h("th.pick", { scope: "col", "aria-label": "Compare" }),
  ];
}

/**
 * A link that leads nowhere stays, switched off, so that it keeps the focus at the end of the list.
 * @param {RunsAnswer} answer
 * @param {Route} route
 */
function drawPages({ runs, skipped, total }, route) {
  const page = Math.max(1, Number(route.page) || 1);
  const isByTime = (route.sort ?? "started") === "started" && !route.ascending;
  const turn = (key, to, text) => {
    const target = to
      ? { href: link({ ...route, page: to, top: null }) }
      : { role: "link", tabindex: 0, "aria-disabled": "true" };
    return h("a", { "data-key": key, ...target }, text);
  };
  return h(
    "nav.pages",
    { "aria-label": "Pages" },
    h("span", {}, `${count(skipped + 1)} to ${count(skipped + runs.length)} of ${count(total)}`),
    runs.length < total && [
      turn("previous page", skipped > 0 && page - 1, isByTime ? "← Newer" : "← Previous"),
      turn("next page", skipped + runs.length < total && page + 1, isByTime ? "Older →" : "Next →"),
    ],
  );
}

/**
 * @param {RunsAnswer} answer
 * @param {Route} route
 */
function drawRuns(answer, route, now) {
  const { runs, skipped, total, totals, passing } = answer;
  const hasFilters = Object.keys(filtersOf(route)).length > 0;
  if (!runs.length && (route.q || route.outcome || route.failed || hasFilters || skipped)) {
    const hint =
      "This list is searched by a run's name and id, and by its models, providers, steps, sessions and side tasks.";
    return emptyState(
      "No run matches",
      h("p", {}, hint),
      route.q &&
        h(
          "a",
          { href: link({ view: "search", q: route.q, ...filtersOf(route) }) },
          "Search the messages instead",
        ),
      h("a", { href: link({}) }, "Show all runs"),
    );
  }
  if (!runs.length) return noRunsYet();
  const sums = [
    h("th", { scope: "row", colspan: 2 }, plural(total, "run")),
    h("td.started"),
    drawFigures(totals),
    passing && h("td.passing"),
    h("td.pick"),
  ];
  return [
    h(
      "p.scope",
      { hidden: !passing },
      passing &&
        `The filters keep ${plural(passing.totals.attempts, "attempt")} of the store, which cost ${costText(passing.totals)}.`,
    ),
    h(
      "table.runs",
      {},
      h("thead", {}, h("tr", {}, drawHeadings(route, hasFilters))),
      h(
        "tbody",
        {},
        runs.map((run) => drawRun(run, route, now, passing)),
      ),
      h("tfoot", {}, h("tr", {}, sums)),
    ),
    drawPages(answer, route),
  ];
}

/** @returns {Page} */
export function createRunsPage(frame) {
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
  const filters = createFilters();
  const store = h("code.store");
  const page = createListing(frame, {
    title: "Runs",
    beside: store,
    controls: h("div.toolbar", {}, search, outcome, failed, filters.elements),
    follow(route) {
      search.show(route.q);
      choose(outcome, route.outcome);
      failed.ariaPressed = String(Boolean(route.failed));
      filters.show(route);
    },
    /** @returns {Promise<RunsAnswer>} */
    ask: (route, marker) => get("runs", { ...route, since: marker }),
    draw(answer, route, now) {
      refill(store, answer.store);
      return drawRuns(answer, route, now);
    },
    everyMs: 1500,
  });

  page.element.addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    const letters = target === search ? {} : { j: 1, k: -1 };
    const step = { ArrowDown: 1, ArrowUp: -1, ...letters }[event.key];
    if (!step || (target !== search && target.matches("select, input"))) return;
    event.preventDefault();
    const links = [...page.element.querySelectorAll("tbody tr")].map((row) => row.querySelector("a"));
    const current = links.indexOf(target.closest("tbody tr")?.querySelector("a") ?? null);
    (links[current + step] ?? (step < 0 ? search : null))?.focus();
  });
  return page;
}
