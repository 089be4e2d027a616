// Spend over time, by any key. `_view/overview.py` does the sums.

import { card, largest, meter, seriesKey, spendStats, table } from "everycall/cards.js";
import { choose, emptyState, h } from "everycall/dom.js";
import { KEYS, createFilters, filtersOf, where } from "everycall/filters.js";
import { compact, count, dollars, percent, plural } from "everycall/format.js";
import { createListing, noRunsYet } from "everycall/listing.js";
import { filter, link } from "everycall/route.js";
import { get } from "everycall/source.js";
import { costText, tokensOf, tokensText, unknownParts } from "everycall/totals.js";

const ATTRIBUTE = "attr:";
const MOST_LABELS = 7;
const axisDollars = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 3,
});
/** What the columns can measure. */
const MEASURES = {
  cost: {
    title: "Cost",
    of: (totals) => totals.cost_usd + totals.estimated_cost_usd,
    text: costText,
    tick: axisDollars.format,
  },
  tokens: { title: "Tokens", of: (totals) => tokensOf(totals) ?? 0, text: tokensText, tick: compact },
  attempts: {
    title: "Attempts",
    of: (totals) => totals.attempts,
    text: (totals) => count(totals.attempts),
    tick: compact,
  },
};
/** @type {Record<OverviewAnswer["interval"], Intl.DateTimeFormatOptions>} */
const PERIOD_FORMATS = {
  hour: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { month: "short", day: "numeric" },
  month: { year: "numeric", month: "short" },
};

/** @param {Route} route */
const measureOf = ({ measure = "" }) => (Object.hasOwn(MEASURES, measure) ? measure : "cost");

/** The end of an axis that reaches `most`: twice a round number, so that its middle is round too. */
function axisEnd(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((each) => each * unit >= most) ?? 10);
}

/**
 * @param {OverviewAnswer} answer
 * @param {Route} route
 */
function drawColumns({ interval, periods, series }, route) {
  const measure = MEASURES[measureOf(route)];
  const most = largest(periods.map(({ totals }) => measure.of(totals)));
  if (!most)
    return h("p.none", {}, `No ${measure.title.toLowerCase()} to draw: none is known for these attempts.`);
  const end = axisEnd(most);
  const dates = new Intl.DateTimeFormat(undefined, { ...PERIOD_FORMATS[interval], timeZone: "UTC" });
  const labelEvery = Math.ceil(periods.length / MOST_LABELS);
  const column = ({ start, end: stop, totals, parts }, index) => {
    const name = dates.format(new Date(start));
    const shown = series.map((each, i) => ({ ...each, totals: parts[i] })).filter(({ totals }) => totals);
    const title = [
      `${name}: ${measure.text(totals)}`,
      ...shown.map((each) => `${each.label}: ${measure.text(each.totals)}`),
    ].join("\n");
    const bars = shown
      .filter((each) => measure.of(each.totals) > 0)
      .map((each) =>
        h("i", {
          "data-series": each.colour,
          style: { height: `${(measure.of(each.totals) / end) * 100}%` },
        }),
      );
    const href = totals.attempts > 0 && link({ ...route, from: start, to: stop, top: null });
    return h(
      "a",
      { href, title, "aria-label": title, "data-key": start },
      bars,
      index % labelEvery === 0 && h("span", {}, name),
    );
  };
  return h(
    "figure.spend",
    {},
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [1, 0.5, 0].map((share) => h("span", {}, measure.tick(end * share))),
    ),
    h("div.periods", {}, periods.map(column)),
  );
}

/**
 * @param {OverviewAnswer} answer
 * @param {Route} route
 */
function drawGroups({ by, groups, totals: all, series }, route) {
  const costOf = MEASURES.cost.of;
  const most = largest(groups.map(({ totals }) => costOf(totals)));
  const rows = groups.map(({ key, label, totals }, i) => {
    const narrowed = key && { ...filtersOf(route), ...where(by, key) };
    const colour = series[Math.min(i, series.length - 1)].colour;
    const name = narrowed
      ? h(
          "a",
          { href: link({ ...route, ...narrowed, top: null }), "data-key": key, title: "Keep only this" },
          label,
        )
      : label;
    return [
      seriesKey(colour, name),
      count(totals.attempts),
      meter(costText(totals), [[colour, costOf(totals)]], most, unknownParts(totals)),
      costOf(totals) > 0 && percent(costOf(totals) / costOf(all)),
      tokensText(totals),
      count(totals.failed),
      narrowed && h("a", { href: link(narrowed) }, "Runs"),
    ];
  });
  return h("div.groups", {}, table([by, "Attempts", "Cost", "Share", "Tokens", "Failed", ""], rows));
}

/**
 * @param {OverviewAnswer} answer
 * @param {Route} route
 */
function drawOverview(answer, route) {
  const { by, interval, totals, series, warnings } = answer;
  if (!totals.attempts) {
    if (!Object.keys(filtersOf(route)).length) return noRunsYet();
    return emptyState(
      "No attempt passes the filters",
      h("a", { href: link({ view: "overview", by }) }, "Clear the filters"),
    );
  }
  const estimated =
    totals.estimated_cost_usd > 0 && `${dollars(totals.estimated_cost_usd)} is estimated from sizes`;
  return [
    h(
      "div.stack",
      { hidden: !warnings.length },
      warnings.map((text) => h("p.notice", {}, text)),
    ),
    h("div.card", {}, spendStats(totals)),
    card(
      `${MEASURES[measureOf(route)].title} by ${interval} (UTC)`,
      series.map(({ colour, label }) => seriesKey(colour, label)),
      drawColumns(answer, route),
    ),
    card(
      `By ${by}`,
      [plural(answer.group_count, "group"), estimated && `; ${estimated}`],
      drawGroups(answer, route),
    ),
  ];
}

/** @returns {Page} */
export function createOverviewPage(frame) {
  const attribute = h("input.search.attribute", {
    placeholder: "Its name, such as customer",
    "aria-label": "Attribute",
    onchange: () => attribute.value.trim() && filter({ by: ATTRIBUTE + attribute.value.trim() }),
  });
  const onchange = () => {
    attribute.hidden = key.value !== ATTRIBUTE;
    if (attribute.hidden) filter({ by: key.value });
    else attribute.focus();
  };
  const key = h(
    "select",
    { "aria-label": "Group by", onchange },
    KEYS.map((value) => h("option", { value }, `By ${value}`)),
    h("option", { value: ATTRIBUTE }, "By an attribute…"),
  );
  const measures = Object.entries(MEASURES).map(([value, { title }]) =>
    h("button", { value, onclick: () => filter({ measure: value }) }, title),
  );
  const filters = createFilters();
  return createListing(frame, {
    title: "Overview",
    controls: h("div.toolbar", {}, h("div.tabs", {}, measures), key, attribute, filters.elements),
    follow(route) {
      const by = route.by ?? KEYS[0];
      attribute.hidden = !by.startsWith(ATTRIBUTE);
      attribute.value = attribute.hidden ? "" : by.slice(ATTRIBUTE.length);
      choose(key, attribute.hidden ? by : ATTRIBUTE);
      for (const each of measures) each.ariaPressed = String(each.value === measureOf(route));
      filters.show(route);
    },
    /** @returns {Promise<OverviewAnswer>} */
    ask: (route, marker) => get("overview", { by: route.by, ...filtersOf(route), since: marker }),
    draw: drawOverview,
    everyMs: 5000,
  });
}
