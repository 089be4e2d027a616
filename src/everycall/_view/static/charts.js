// Charts of the attempts that pass the filters. Each is a table with bars in it, so that every
// figure can be read, copied and heard as well as seen.

import { card, largest, legend, meter, table } from "everycall/cards.js";
import { emptyState, h } from "everycall/dom.js";
import { UNKNOWN, compact, count, duration, percent, plural } from "everycall/format.js";
import { modelName } from "everycall/labels.js";
import {
  addTotals,
  costText,
  firstChunk,
  noTotals,
  tokensOf,
  tokensText,
  unknownParts,
} from "everycall/totals.js";

const MOST_BARS = 10;
const BINS = 24;

const byModel = (node) => modelName(node.record);
const bySideTask = (node) => node.record.aux_task ?? "(main work)";

function byStep({ parent }) {
  const step = parent.kind === "call" ? parent.parent : parent;
  return step.kind === "step" ? step.record.name : "(no step)";
}

/** @param {TreeNode[]} nodes */
function grouped(nodes, nameOf) {
  const groups = [...Map.groupBy(nodes, nameOf)].map(([name, members]) => ({
    name,
    totals: members.reduce((sum, node) => addTotals(sum, node.totals), noTotals()),
  }));
  groups.sort((a, b) => b.totals.cost_usd - a.totals.cost_usd || tokensOf(b.totals) - tokensOf(a.totals));
  if (groups.length <= MOST_BARS) return groups;
  const rest = groups.splice(MOST_BARS - 1);
  const totals = rest.reduce((sum, group) => addTotals(sum, group.totals), noTotals());
  return [...groups, { name: `(${count(rest.length)} others)`, totals }];
}

function spendChart(noun, nodes, nameOf) {
  const groups = grouped(nodes, nameOf);
  const mostCost = largest(groups.map(({ totals }) => totals.cost_usd));
  const mostTokens = largest(groups.map(({ totals }) => tokensOf(totals)));
  const rows = groups.map(({ name, totals }) => {
    const { input_tokens: input, output_tokens: output } = totals.usage;
    return [
      name,
      count(totals.attempts),
      meter(costText(totals), [["cost", totals.cost_usd]], mostCost, unknownParts(totals)),
      meter(
        tokensText(totals),
        [
          ["input", input],
          ["output", output],
        ],
        mostTokens,
        `${count(input)} in, ${count(output)} out`,
      ),
    ];
  });
  return card(
    `Cost and tokens by ${noun}`,
    legend("input", "output"),
    table([noun, "Attempts", "Cost", "Tokens"], rows),
  );
}

/** @param {TreeNode[]} nodes */
function cacheChart(nodes) {
  const reporting = nodes.filter(
    ({ totals: { usage } }) => usage.input_tokens && usage.cache_read_tokens != null,
  );
  if (!reporting.length) return card("Cache hits", "", h("p.none", {}, "No attempt reported cache use."));
  const rows = grouped(reporting, byModel).map(({ name, totals: { usage } }) => {
    const [input, read] = [usage.input_tokens ?? 0, usage.cache_read_tokens ?? 0];
    const written = usage.cache_write_tokens;
    const parts = [
      ["read", read],
      ["written", written],
      ["uncached", input - read - (written ?? 0)],
    ];
    return [
      name,
      compact(input),
      meter(percent(read / input), parts, input, `${count(read)} read, ${count(written)} written`),
    ];
  });
  const silent = nodes.filter((node) => node.totals.usage.input_tokens).length - reporting.length;
  return card(
    "Cache hits",
    legend("read", "written", "uncached"),
    table(["Model", "Input", "Read from cache"], rows),
    silent > 0 && h("p.none", {}, `Cache use is ${UNKNOWN} for ${plural(silent, "more attempt")}.`),
  );
}

/** On a logarithmic scale, since latencies have a long tail. */
function histogram(sorted) {
  const low = Math.max(sorted[0], 1e-4) / 1.05;
  const ratio = (Math.max(sorted.at(-1), 1e-4) * 1.05) / low;
  const edge = (bin) => duration(low * ratio ** (bin / BINS));
  const bins = Array(BINS).fill(0);
  for (const value of sorted)
    bins[Math.max(0, Math.floor((Math.log(value / low) / Math.log(ratio)) * BINS))]++;
  const most = largest(bins);
  const column = (n, bin) =>
    h(
      "div",
      { title: `${edge(bin)} to ${edge(bin + 1)}: ${plural(n, "attempt")}` },
      n > 0 && h("i", { style: { height: `${(n / most) * 100}%` } }),
    );
  return h(
    "figure.histogram",
    { role: "img", "aria-label": `Histogram from ${edge(0)} to ${edge(BINS)}` },
    h("div.columns", {}, h("span", {}, count(most)), bins.map(column)),
    h(
      "figcaption",
      {},
      [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, edge(share * BINS))),
    ),
  );
}

function timeChart(title, nodes, timeOf, noun) {
  const timed = nodes.filter(({ record }) => timeOf(record) != null);
  if (!timed.length) return card(title, "", h("p.none", {}, `No ${noun}s.`));
  const sortedTimes = (members) => Float64Array.from(members, ({ record }) => timeOf(record)).sort();
  const rows = [...Map.groupBy(timed, byModel)]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MOST_BARS)
    .map(([name, members]) => {
      const times = sortedTimes(members);
      return [
        name,
        count(times.length),
        ...[0.5, 0.95, 1].map((share) => duration(times[Math.ceil(share * times.length) - 1])),
      ];
    });
  return card(
    title,
    `${plural(timed.length, noun)}, log scale`,
    histogram(sortedTimes(timed)),
    table(["Model", "Attempts", "Median", "95%", "Slowest"], rows),
  );
}

/**
 * @param {TreeNode[]} matches
 * @param {TimelineView["empty"]} empty
 */
export function drawCharts(matches, empty) {
  const nodes = matches.filter((node) => node.kind === "attempt");
  if (!nodes.length) return emptyState(...empty);
  return [
    spendChart("model", nodes, byModel),
    spendChart("step", nodes, byStep),
    spendChart("side task", nodes, bySideTask),
    cacheChart(nodes),
    timeChart(
      "Latency",
      nodes,
      (record) => (record.outcome === "ok" ? record.duration_s : null),
      "successful attempt",
    ),
    timeChart("Time to first chunk", nodes, firstChunk, "streamed attempt"),
  ];
}
