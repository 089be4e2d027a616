// The page of one run. It holds the run's records, keeps them current, and hands them to its parts.

import { spendStats } from "everycall/cards.js";
import { drawCharts } from "everycall/charts.js";
import { createDetails } from "everycall/details.js";
import { emptyState, fill, h, refill } from "everycall/dom.js";
import { createFindings } from "everycall/findings.js";
import { UNKNOWN, count, moment, plural } from "everycall/format.js";
import { badge } from "everycall/icons.js";
import { FILTERS, matching, totalsOfMatches } from "everycall/matching.js";
import { SELECTABLE, go, link, selecting } from "everycall/route.js";
import { runDuration, runName } from "everycall/runs.js";
import { poll, source } from "everycall/source.js";
import { createTimeline } from "everycall/timeline.js";
import { createToolbar } from "everycall/toolbar.js";
import { costText } from "everycall/totals.js";
import { buildTree, findNode } from "everycall/tree.js";

const KEYS = {
  attempts: (attempt) => attempt.id,
  steps: (step) => step.id,
  events: (event) => [event.call_id, event.name, event.leg, event.at].join(),
};

/**
 * @param {Run} run
 * @param {Run["totals"] | undefined} shown The totals of what passes the filters, if there are any.
 */
function drawSummary(run, shown, now) {
  const took = runDuration(run, now);
  const whole = `${plural(run.totals.attempts, "attempt")}, ${costText(run.totals)}`;
  return [
    h(
      "div.about",
      {},
      h("div.title", {}, h("h1", {}, runName(run)), badge(run.outcome, run.outcome)),
      h(
        "p",
        {},
        `${moment(run.started_at)} · `,
        took !== UNKNOWN && `${took} · `,
        h("code", {}, run.id),
        source.live && [" · ", h("a", { href: link({ view: "compare", b: run.id }) }, "Compare")],
      ),
    ),
    h("p.scope", { hidden: !shown }, h("b", {}, "Filtered"), `of ${whole}`),
    spendStats(shown ?? run.totals),
  ];
}

/** @returns {Page} */
export function createRunPage(frame, id) {
  const records = { attempts: new Map(), steps: new Map(), events: new Map() };
  /** @type {Route} */
  let route = {};
  /** @type {RunAnswer} Unset, as `tree` is, until the first answer. */
  let latest;
  let now = 0;
  /** @type {Tree} */
  let tree;
  let cut = false;
  /** @type {Pick<TimelineView, "tree" | "filters" | "matches" | "shownTotals"> & {totals?: Run["totals"]}} */
  let filtered;
  let charted;
  /** @type {string | undefined} The row that the address wants at the top, until it has been loaded. */
  let wantedTop;

  const timeline = createTimeline(open);
  const details = createDetails(() => latest.run.id, closeDetails);
  const findings = createFindings();
  const toolbar = createToolbar();
  const summary = h("header.summary");
  const notices = h("div");
  const charts = h("div.charts", { tabindex: 0, role: "region", "aria-label": "Charts" });
  const panes = h("div.panes", {}, timeline.element, details.element);
  const otherTabs = new Map(Object.entries({ charts, findings: findings.element }));
  const element = h("main.run-page", { onkeydown }, emptyState("Loading…"));

  function open(node, { replace }) {
    const again = route[node.kind] === node.id;
    go(selecting(node.kind, node.id), { replace });
    if (again && !replace) details.focus();
  }

  function closeDetails() {
    go(selecting());
  }

  function onkeydown(event) {
    if (event.key === "Escape" && !(event.target.type === "search" && event.target.value)) closeDetails();
    if (event.target.type === "search" && ["ArrowDown", "Enter"].includes(event.key)) {
      event.preventDefault();
      timeline.focus();
    }
  }

  /** @returns {TimelineView["empty"]} */
  function whyEmpty(isFiltered) {
    if (isFiltered) {
      const hint =
        "The filter looks at names, models, tools, errors, ids and attributes, not at message text.";
      const href = link({ view: "search", q: route.q, "where.run": latest.run.id });
      return [
        "Nothing matches",
        h("p", {}, hint),
        source.live && route.q && h("a", { href }, "Search this run's messages"),
        h("a", { href: link({ run: id, tab: route.tab }) }, "Clear the filters"),
      ];
    }
    if (latest.run.outcome === "running")
      return ["Waiting for the first call", h("p", {}, "It will appear here as it starts.")];
    return [
      "No model calls in this run",
      h("p", {}, latest.run.likely_cause ?? "The notice above says why."),
    ];
  }

  function drawNotices() {
    const { dropped, warnings = [] } = latest.run;
    const loading = latest.cut && !latest.marker;
    return [
      ...warnings,
      dropped > 0 &&
        `${plural(dropped, "record")} of this run could not be stored, so the figures are too low.`,
      loading && "Loading the rest of this run…",
      cut &&
        `This run is too long to show whole. The timeline and charts hold its newest ${count(latest.most)} attempts, steps and events; the figures above cover it all.`,
    ].map((text) => text && h("p.notice", {}, text));
  }

  function applyFilters() {
    const filters = link(Object.fromEntries(FILTERS.map((name) => [name, route[name]])));
    if (filtered?.tree === tree && filtered.filters === filters) return;
    const matches = matching(tree, route);
    const sums = filters === link({}) ? undefined : totalsOfMatches(tree, matches);
    filtered = { tree, filters, matches, shownTotals: sums?.byNode, totals: sums?.all };
  }

  function draw() {
    if (!tree) return;
    applyFilters();
    const empty = whyEmpty(Boolean(filtered.totals));
    const pane = otherTabs.get(route.tab ?? "") ?? panes;
    const takesFocus = pane.hidden && !toolbar.element.contains(document.activeElement);
    document.title = `${runName(latest.run)} · everycall`;
    refill(summary, drawSummary(latest.run, pane === findings.element ? undefined : filtered.totals, now));
    refill(notices, drawNotices());
    toolbar.update(route, tree);
    for (const each of [panes, ...otherTabs.values()]) each.hidden = each !== pane;
    if (pane === panes) drawTimeline(empty);
    else if (pane === findings.element) findings.update(latest, tree);
    else if (charted !== filtered) {
      charted = filtered;
      refill(charts, drawCharts(filtered.matches, empty));
    }
    if (takesFocus) (pane === panes ? timeline : pane).focus();
  }

  function drawTimeline(empty) {
    const kind = SELECTABLE.find((each) => route[each]);
    const node = kind && findNode(tree, kind, route[kind]);
    const selected = kind ? `${kind}:${node ? node.id : route[kind]}` : "";
    const isWhole = latest.marker !== null;
    const wasClosed = details.element.hidden;
    const wasInDetails = details.element.contains(document.activeElement);
    details.update(node || isWhole ? selected : "", node, now);
    timeline.update({ ...filtered, selected, axis: route.axis, origin: latest.run.started_at, now, empty });
    if (wantedTop && (timeline.scrollTo(wantedTop) || isWhole)) wantedTop = undefined;
    if (wasInDetails && !selected) timeline.focus();
    if (wasClosed && selected && details.coversPage()) details.focus();
  }

  /** @param {RunAnswer} answer */
  function merge(answer) {
    latest = answer;
    cut ||= Boolean(answer.cut) && answer.marker != null;
    for (const [type, keyOf] of Object.entries(KEYS)) {
      const held = records[type];
      for (const record of answer[type]) held.set(keyOf(record), record);
      for (const oldest of held.keys()) {
        if (held.size <= (answer.most ?? Infinity)) break;
        held.delete(oldest);
        cut = true;
      }
    }
    tree = buildTree(records);
  }

  async function refresh(stopped) {
    const answer = await source.run({ id: latest?.run.id ?? id, since: latest?.marker, first: !latest });
    if (stopped()) return;
    const began = performance.now();
    const isFirst = !latest;
    frame.showProblem(null);
    now = answer.now;
    if (!answer.unchanged) merge(answer);
    if (isFirst) fill(element, summary, notices, toolbar.element, panes, charts, findings.element);
    draw();
    if (isFirst && !details.coversPage()) timeline.focus();
    if (!latest.marker) return 0;
    // A huge run is followed at a slower pace, so that rebuilding its tree leaves time to scroll.
    return latest.run.outcome === "running" ? Math.min(3000, 600 + (performance.now() - began) * 10) : 3000;
  }

  const close = poll(refresh, (error) => {
    if (latest) return frame.showProblem(error);
    refill(
      element,
      emptyState(
        "This run cannot be shown",
        h("p", {}, error.message),
        h("a", { href: link({}) }, "All runs"),
      ),
    );
  });

  function update(next, arrived) {
    route = next;
    wantedTop = arrived ? next.top : undefined;
    draw();
  }

  return { element, update, focus: timeline.focus, close };
}
