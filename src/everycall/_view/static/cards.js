// The parts that figures are shown with: cards, tables with bars in them, and headline numbers.

import { h } from "everycall/dom.js";
import { compact, count, duration, percent, plural } from "everycall/format.js";
import { costText, tokensText, unknownParts } from "everycall/totals.js";

export const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

export function card(title, remark, ...content) {
  return h("section.card", {}, h("header", {}, h("h2", {}, title), h("p", {}, remark)), content);
}

/** The first cell of each row is its heading. */
export function table(headings, rows) {
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const body = rows.map(([name, ...rest]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      rest.map((cell) => h("td", {}, cell)),
    ),
  );
  return h("table.chart", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/** `parts` are [series, value], drawn end to end on a scale that ends at `most`. */
export function meter(text, parts, most, title) {
  const bars = parts
    .filter(([, value]) => value > 0)
    .map(([series, value]) =>
      h("i", { "data-series": series, style: { width: `${(value / most) * 100}%` } }),
    );
  return h("div.meter", { title: title || null }, h("span", {}, text), h("div", {}, bars));
}

export const seriesKey = (series, text) => h("span.key", {}, h("i", { "data-series": series }), text);
export const legend = (...series) => series.map((name) => seriesKey(name, name));

export function stat(label, value, detail) {
  return h("div.stat", {}, h("dt", {}, label), h("dd", {}, h("b", {}, value), h("small", {}, detail)));
}

/** @param {Run["totals"]} totals */
export function spendStats(totals) {
  const { input_tokens: input, output_tokens: output, cache_read_tokens: cached } = totals.usage;
  return h(
    "dl.stats",
    {},
    stat("Calls", count(totals.calls), plural(totals.attempts, "attempt")),
    stat("Failed", count(totals.failed), totals.lost_s ? `${duration(totals.lost_s)} lost` : ""),
    stat(
      "Tokens",
      tokensText(totals),
      (input ?? output) != null && `${compact(input)} in, ${compact(output)} out`,
    ),
    input && cached != null ? stat("Cache hits", percent(cached / input), "of input") : null,
    stat("Cost", costText(totals), unknownParts(totals)),
  );
}
