// The page of one run. It holds the run's records, keeps them current, and hands them to its parts.

import { drawCharts } from "everycall/charts.js";
import { createDetails, stat } from "everycall/details.js";
import { emptyState, fill, h, refill } from "everycall/dom.js";
import { compact, count, duration, moment, percent, plural } from "everycall/format.js";
import { badge } from "everycall/icons.js";
import { go, link, selecting } from "everycall/route.js";
import { runDuration, runName } from "everycall/runs.js";
import { poll, source } from "everycall/source.js";
import { createTimeline } from "everycall/timeline.js";
import { createToolbar } from "everycall/toolbar.js";
import { costText, tokensText, unknownParts } from "everycall/totals.js";
import { buildTree, matching } from "everycall/tree.js";

const KEYS = {
  attempts: (attempt) => attempt.id,
  steps: (step) => step.id,
  events: (event) => [event.call_id, event.name, event.leg, event.at].join(),
};

/** @param {Run} run */
function drawSummary(run, now) {
  const { totals } = run;
  const { input_tokens: input, output_tokens: output, cache_read_tokens: cached } = totals.usage;
  const cache = input && cached != null;
  return [
    h(
      "div.about",
      {},
      h("div.title", {}, h("h1", { title: runName(run) }, runName(run)), badge(run.outcome, run.outcome)),
      h("p", {}, `${moment(run.started_at)} · ${runDuration(run, now)} · `, h("code", {}, run.id)),
    ),
    h(
      "dl.stats",
      {},
      stat("Calls", count(totals.calls), plural(totals.attempts, "attempt")),
      stat("Failed", count(totals.failed), totals.lost_s ? `${duration(totals.lost_s)} lost` : ""),
      stat(
        "Tokens",
        tokensText(totals),
        (input ?? output) != null && `${compact(input)} in, ${compact(output)} out`,
      ),
      cache ? stat("Cache hits", percent(cached / input), "of input") : null,
      stat("Cost", costText(totals), unknownParts(totals)),
    ),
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
  /** @type {Pick<TimelineView, "tree" | "filters" | "matches">} */
  let filtered;
  let charted;

  const timeline = createTimeline(open);
  const details = createDetails(id, closeDetails);
  const toolbar = createToolbar();
  const summary = h("header.summary");
  const notices = h("div");
  const charts = h("div.charts", { tabindex: 0, role: "region", "aria-label": "Charts" });
  const panes = h("div.panes", {}, timeline.element, details.element);
  const element = h("main.run-page", { onkeydown }, emptyState("Loading…"));

  function open(node, { replace }) {
    const target =
      node.kind === "event"
        ? node.parent.children.find((each) => each.start >= node.start && each.call)
        : node;
    if (!target) return;
    const again = route[target.kind] === target.id;
    go(selecting(target.kind, target.id), { replace });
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
      const hint = "Search looks at names, models, tools, errors, ids and attributes, not at message text.";
      return [
        "Nothing matches",
        h("p", {}, hint),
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

  function draw() {
    if (!tree) return;
    const filters = link({ q: route.q, only: route.only, model: route.model });
    if (filtered?.tree !== tree || filtered.filters !== filters)
      filtered = { tree, filters, matches: matching(tree, route) };
    const kind = ["attempt", "step"].find((each) => route[each]);
    const selected = kind ? `${kind}:${route[kind]}` : "";
    const empty = whyEmpty(filters !== link({}));
    const wasHidden = panes.hidden;
    const wasInDetails = details.element.contains(document.activeElement);
    document.title = `${runName(latest.run)} · everycall`;
    refill(summary, drawSummary(latest.run, now));
    refill(notices, drawNotices());
    toolbar.update(route, tree);
    panes.hidden = route.tab === "charts";
    charts.hidden = !panes.hidden;
    if (panes.hidden) {
      if (charted !== filtered) refill(charts, drawCharts(filtered.matches, empty));
      charted = filtered;
      if (!wasHidden && !toolbar.element.contains(document.activeElement)) charts.focus();
      return;
    }
    const node = tree.byKey.get(selected);
    const wasClosed = details.element.hidden;
    details.update(node || latest.marker !== null ? selected : "", node, now);
    timeline.update({ ...filtered, selected, axis: route.axis, origin: latest.run.started_at, now, empty });
    if ((wasInDetails && !selected) || (wasHidden && !toolbar.element.contains(document.activeElement)))
      timeline.focus();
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
    const answer = await source.run({ id, since: latest?.marker, first: !latest });
    if (stopped()) return;
    const began = performance.now();
    const isFirst = !latest;
    frame.showProblem(null);
    now = answer.now;
    if (!answer.unchanged) merge(answer);
    if (isFirst) fill(element, summary, notices, toolbar.element, panes, charts);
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

  function update(next) {
    route = next;
    draw();
  }

  return { element, update, focus: timeline.focus, close };
}
