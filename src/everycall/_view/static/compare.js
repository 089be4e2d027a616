// Two runs side by side, as `_analysis` paired them.

import { card, table } from "everycall/cards.js";
import { difference } from "everycall/difference.js";
import { choose, emptyState, fold, h, inBatches, refill } from "everycall/dom.js";
import { NOTHING, UNKNOWN, count, dollars, duration, moment, percent, plural } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { createListing, noRunsYet } from "everycall/listing.js";
import { currentRoute, filter, link } from "everycall/route.js";
import { runName } from "everycall/runs.js";
import { get } from "everycall/source.js";

const SIDES = ["a", "b"];
const TITLES = ["Run A", "Run B"];
const FIGURES = [
  { field: "cost_usd", title: "Cost", format: dollars },
  { field: "calls", title: "Calls", format: count },
  { field: "attempts", title: "Attempts", format: count },
  { field: "input_tokens", title: "Input tokens", format: count },
  { field: "cache_read_tokens", title: "Read from cache", format: count, isGood: true },
  { field: "output_tokens", title: "Output tokens", format: count },
  { field: "duration_s", title: "Time in calls", format: duration },
];

const stepName = (step) => step || "(no step)";
/** @param {CallPair} pair */
const pairName = ({ step, number }) => (step ? `${step}, call ${number}` : `Call ${number}`);
/** @param {Figures} figures */
const costText = ({ cost_usd, unknown_costs }) => (cost_usd && unknown_costs ? "≥ " : "") + dollars(cost_usd);

/** How far B is from A. More is worse, unless `isGood`. */
function change(a, b, format, isGood = false) {
  if (a == null || b == null) return h("span.change", {}, UNKNOWN);
  if (format(a) === format(b)) return h("span.change", {}, "same");
  const sign = b > a ? "+" : "−";
  const size = Math.abs(b - a);
  const share = a > 0 && ` (${sign}${percent(size / a)})`.replace(/.</, "<");
  return h("span.change", { "data-tone": b > a === isGood ? "ok" : "failure" }, sign + format(size), share);
}

/** The cells for A, B and the change. A sum that lacks parts gives no change. */
function costCells(a, b) {
  const whole = ({ cost_usd, unknown_costs }) => (unknown_costs ? null : cost_usd);
  return [costText(a), costText(b), change(whole(a), whole(b), dollars)];
}

/** @param {Comparison} comparison */
function drawTotals({ a, b }) {
  const cells = ({ field, format, isGood = false }) =>
    field === "cost_usd"
      ? costCells(a, b)
      : [format(a[field]), format(b[field]), change(a[field], b[field], format, isGood)];
  return card(
    "Totals",
    "",
    table(
      ["", ...TITLES, "Change"],
      FIGURES.map((each) => [each.title, ...cells(each)]),
    ),
  );
}

/** @param {Comparison} comparison */
function drawTools({ tools }) {
  const rows = tools.map(({ name, a, b }) => [name, count(a), count(b), change(a, b, count)]);
  return card(
    "Tools called",
    "",
    rows.length ? table(["Tool", ...TITLES, "Change"], rows) : h("p.none", {}, "Neither run called a tool."),
  );
}

/** @param {Comparison} comparison */
function drawSteps({ steps }) {
  const rows = steps.map(({ step, a, b }) => [
    stepName(step),
    `${count(a.calls)} → ${count(b.calls)}`,
    ...costCells(a, b),
  ]);
  return (
    steps.some(({ step }) => step) &&
    card("Cost by step", "", table(["Step", "Calls", ...TITLES, "Change"], rows))
  );
}

/** @param {Comparison} comparison */
function drawFirstDifference({ first_difference: pair }) {
  const title = "First difference in the prompts";
  if (!pair?.difference)
    return card(title, "", h("p.none", {}, "None was found among the calls that both runs made."));
  const { place, before, after } = pair.difference;
  return card(title, `${pairName(pair)}: ${place}`, difference(TITLES, before, after));
}

/** @param {CallPair["a"]} call */
function drawCall(call, run) {
  if (!call) return h("div.call.since", {}, NOTHING);
  const { attempt_id, model, outcome, tools_called, figures } = call;
  const facts = [
    costText(figures),
    figures.input_tokens != null && `${count(figures.input_tokens)} in`,
    figures.output_tokens != null && `${count(figures.output_tokens)} out`,
    duration(figures.duration_s),
  ];
  return h(
    "div.call",
    {},
    h(
      "div.title",
      {},
      icon(outcome),
      h("a", { href: link({ run: run.id, attempt: attempt_id }) }, model ?? "unknown model"),
      outcome !== "ok" && badge(outcome, outcome),
      figures.attempts > 1 && badge("retry", plural(figures.attempts, "attempt")),
      tools_called.length > 0 && h("span.since", {}, `→ ${tools_called.join(", ")}`),
    ),
    h("p", {}, facts.filter(Boolean).join(" · ")),
  );
}

/** @param {CallPair} pair */
function drawPair(pair, a, b) {
  const found = pair.difference;
  const only = !pair.a || !pair.b;
  return h(
    "div.pair",
    {},
    h("div", {}, pairName(pair), " ", only && badge("new", pair.a ? "only in A" : "only in B")),
    drawCall(pair.a, a),
    drawCall(pair.b, b),
    found &&
      fold(`The prompts differ in ${found.place}`, () => difference(TITLES, found.before, found.after)),
  );
}

/** @param {CompareAnswer} answer */
function drawComparison({ runs, a, b, comparison }) {
  if (!runs.length) return noRunsYet();
  if (!a || !b || !comparison)
    return emptyState(
      "What changed since the good run?",
      h("p", {}, "Choose two runs above. To reach an older one, pick both in the list of runs."),
    );
  const heading = (run, i) =>
    h(
      "div.card",
      {},
      h("p", {}, TITLES[i]),
      h(
        "div.title",
        {},
        h("h2", {}, h("a", { href: link({ run: run.id }) }, runName(run))),
        badge(run.outcome, run.outcome),
      ),
      h("p", {}, `${moment(run.started_at)} · `, h("code", {}, run.id)),
    );
  const { calls, notes } = comparison;
  // The key makes another pair of runs start afresh, with its own folds and buttons.
  return h(
    "div.stack.comparison",
    { "data-key": `${a.id} ${b.id}` },
    h("div.halves", {}, [a, b].map(heading)),
    notes.map((note) => h("p.notice", {}, note)),
    drawFirstDifference(comparison),
    h("div.halves", {}, drawTotals(comparison), drawTools(comparison)),
    drawSteps(comparison),
    card(
      "Calls",
      "Paired by step and order",
      h(
        "div.pair.since",
        {},
        ["Call", ...TITLES].map((text) => h("div", {}, text)),
      ),
      inBatches(calls, (pair) => drawPair(pair, a, b)),
    ),
  );
}

/** @returns {Page} */
export function createComparePage(frame) {
  const menus = SIDES.map((side, i) =>
    h("select.run-choice", {
      "aria-label": TITLES[i],
      onchange: ({ target }) => filter({ [side]: target.value }),
    }),
  );
  const onclick = () => filter({ a: currentRoute().b, b: currentRoute().a });
  const swap = h(
    "button.tool",
    { "aria-label": "Swap the runs", title: "Swap the runs", onclick },
    icon("compare"),
  );
  return createListing(frame, {
    title: "Compare",
    controls: h("div.toolbar", {}, menus[0], swap, menus[1]),
    /** @returns {Promise<CompareAnswer>} */
    ask: ({ a, b }) => get("compare", { a, b }),
    draw(answer) {
      const describe = (run) => `${runName(run)} · ${moment(run.started_at)} · ${run.id.slice(0, 8)}`;
      for (const [i, menu] of menus.entries()) {
        const options = answer.runs.map((run) => h("option", { value: run.id }, describe(run)));
        refill(menu, h("option", { value: "" }, `${TITLES[i]}…`), options);
        choose(menu, answer[SIDES[i]]?.id);
      }
      return drawComparison(answer);
    },
  });
}
