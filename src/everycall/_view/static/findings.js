// A run's findings and its context breakdown, as `_analysis` worked them out.

import { card, largest, meter, table } from "everycall/cards.js";
import { difference } from "everycall/difference.js";
import { emptyState, fill, fold, h, inBatches } from "everycall/dom.js";
import { count, dollars, percent, plural } from "everycall/format.js";
import { badge } from "everycall/icons.js";
import { linkTo } from "everycall/route.js";
import { source } from "everycall/source.js";

const KINDS = {
  cache_miss: "Cache miss",
  duplicate: "Duplicate request",
  loop: "Tool loop",
  large_result: "Large tool result",
  unused_tools: "Unused tools",
  unfinished: "Unfinished replies",
};
const CONTEXT = {
  system: "System prompt",
  tools: "Tool definitions",
  history: "History",
  tool_results: "Tool results",
};
const MOST_OPEN_LINKS = 12;
/** A running run is explained again only after this many times as long as the last time took. */
const REST_FACTOR = 20;

/** @param {Explanation} explanation */
function drawContext({ context, unsplit_tokens }) {
  const parts = Object.entries(CONTEXT).map(([series, name]) => ({ series, name, tokens: context[series] }));
  if (unsplit_tokens) parts.push({ series: "others", name: "Not recorded", tokens: unsplit_tokens });
  const all = parts.reduce((sum, { tokens }) => sum + tokens, 0);
  if (!all) return card("Context", "", h("p.none", {}, "No attempt reported input tokens."));
  const most = largest(parts.map(({ tokens }) => tokens));
  const rows = parts.map(({ series, name, tokens }) => [
    name,
    count(tokens),
    meter(percent(tokens / all), [[series, tokens]], most),
  ]);
  return card(
    "Context",
    plural(all, "input token"),
    table(["Part", "Tokens", "Share"], rows),
    h("p.none", {}, "Estimated from sizes, and scaled to the reported counts."),
  );
}

/**
 * @param {Finding} finding
 * @param {Map<string, number>} numbers Each attempt's place in the run, from 1.
 */
function drawFinding(finding, runCost, numbers) {
  const { kind, reason, cost_usd, attempt_ids, before, after } = finding;
  const linkToAttempt = (id) =>
    h("a", { href: linkTo("attempt", id) }, numbers.has(id) ? `#${numbers.get(id)}` : id.slice(0, 8));
  const title = plural(attempt_ids.length, "attempt");
  const links = (label) =>
    h("nav.siblings", { "aria-label": "Attempts" }, label, inBatches(attempt_ids, linkToAttempt));
  const share = cost_usd != null && runCost > 0 && `${percent(cost_usd / runCost)} of the run`;
  return h(
    "article.card.finding",
    {},
    h(
      "header",
      {},
      h(
        "div.title",
        {},
        h("h2", {}, KINDS[kind] ?? kind),
        reason && badge("warning", reason.replaceAll("_", " ")),
      ),
      h("p", {}, share, h("b.waste", {}, dollars(cost_usd))),
    ),
    h("div.text", {}, finding.message),
    (before || after) && difference(["The call before", "This call"], before ?? "", after ?? ""),
    attempt_ids.length > MOST_OPEN_LINKS ? fold(title, links) : links(title),
  );
}

/**
 * @param {Explanation} explanation
 * @param {Map<string, number>} numbers
 */
function drawExplanation(explanation, numbers) {
  const { findings, notes, cost_usd } = explanation;
  const healthy = h(
    "div.card",
    {},
    emptyState("No waste found", h("p", {}, `Looked for: ${Object.values(KINDS).join(", ").toLowerCase()}.`)),
  );
  return [
    h(
      "div.stack",
      {},
      findings.length ? inBatches(findings, (each) => drawFinding(each, cost_usd, numbers)) : healthy,
    ),
    h(
      "div.stack",
      {},
      drawContext(explanation),
      notes.map((note) => h("p.notice", {}, note)),
    ),
  ];
}

/**
 * Attempts are numbered in start order, as `everycall show` numbers them, if the page holds them all.
 * @param {Run} run
 * @param {Tree} tree
 */
function numberAttempts(run, { nodes }) {
  const attempts = nodes.filter((node) => node.kind === "attempt").sort((a, b) => a.start - b.start);
  return new Map(attempts.length < run.totals.attempts ? [] : attempts.map(({ id }, i) => [id, i + 1]));
}

export function createFindings() {
  /** @type {RunAnswer | null} The state of the run that was last explained. */
  let explained = null;
  let restsUntil = 0;
  let drawn = "";
  const element = h("div.findings", { tabindex: 0, role: "region", "aria-label": "Findings", hidden: true });

  /**
   * @param {RunAnswer} answer
   * @param {Tree} tree
   */
  async function update(answer, tree) {
    const began = performance.now();
    if (answer === explained || answer.marker === null || began < restsUntil) return;
    explained = answer;
    restsUntil = Infinity;
    if (!element.hasChildNodes()) fill(element, emptyState("Looking for waste…"));
    try {
      const explanation = await source.explain({ id: answer.run.id });
      const text = JSON.stringify(explanation);
      if (text !== drawn) fill(element, drawExplanation(explanation, numberAttempts(answer.run, tree)));
      drawn = text;
    } catch (error) {
      explained = null;
      drawn = "";
      fill(
        element,
        emptyState("The findings cannot be shown", h("p", {}, /** @type {Error} */ (error).message)),
      );
    }
    restsUntil = began + (performance.now() - began) * REST_FACTOR;
  }

  return { element, update };
}
