// A run's tabs and filters. They only change the address; the page follows it.

import { choose, h, refill, searchField } from "everycall/dom.js";
import { count } from "everycall/format.js";
import { icon } from "everycall/icons.js";
import { FACETS } from "everycall/matching.js";
import { currentRoute, filter, go } from "everycall/route.js";
import { MARKS } from "everycall/tree.js";

const TABS = { "": "Timeline", charts: "Charts", findings: "Findings" };

/** A menu of a run's models, sessions or tools. It shows only where there is something to choose. */
function createMenu(facet) {
  /** @type {string[]} */
  let values = [];
  let drawn = "";
  const label = facet[0].toUpperCase() + facet.slice(1);
  const element = h("select", { "aria-label": label, onchange: () => filter({ [facet]: element.value }) });

  /** @param {Tree} tree */
  function list(tree) {
    values = [...new Set(tree.nodes.flatMap(FACETS[facet]))].sort(
      new Intl.Collator("en", { numeric: true }).compare,
    );
  }

  /** @param {Route} route */
  function show(route) {
    const names = [...new Set([...values, route[facet]].filter(Boolean))];
    if (drawn !== JSON.stringify(names)) {
      drawn = JSON.stringify(names);
      const options = names.map((name) => h("option", { value: name }, name));
      refill(element, h("option", { value: "" }, `All ${facet}s`), options);
    }
    element.hidden = !route[facet] && names.length < (facet === "tool" ? 1 : 2);
    choose(element, route[facet]);
  }

  return { element, list, show };
}

export function createToolbar() {
  /** @type {Tree | null} */
  let counted = null;
  const tabs = Object.entries(TABS).map(([tab, text]) =>
    h("button", { value: tab, onclick: () => go({ tab }) }, text),
  );
  const search = searchField("Filter by step, model, tool, error…", (q, replace) =>
    filter({ q }, { replace }),
  );
  const menus = Object.keys(FACETS).map(createMenu);
  const chips = Object.entries(MARKS).map(([mark, text]) => {
    const onclick = () => filter({ only: currentRoute().only !== mark && mark });
    return h("button.chip", { value: mark, "data-tone": mark, onclick }, icon(mark), text, h("b"));
  });
  const filters = h(
    "div.filters",
    {},
    search,
    h("div.chips", {}, chips),
    menus.map((menu) => menu.element),
  );
  const element = h("div.toolbar", {}, h("div.tabs", {}, tabs), filters);

  /** @param {Tree} tree */
  function recount(tree) {
    counted = tree;
    const attempts = tree.nodes.filter((node) => node.kind === "attempt");
    for (const menu of menus) menu.list(tree);
    for (const chip of chips) {
      const marked = attempts.filter(({ marks }) => marks[chip.value]);
      const ofCalls = chip.value === "retry" || chip.value === "fallback";
      const found = ofCalls ? new Set(marked.map(({ record }) => record.call_id)).size : marked.length;
      chip.title = `Show only these ${ofCalls ? "calls" : "attempts"}`;
      chip.classList.toggle("none", !found);
      refill(chip.lastChild, count(found));
    }
  }

  /** @param {Route} route */
  function update(route, tree) {
    if (counted !== tree) recount(tree);
    for (const each of tabs) each.ariaPressed = String(each.value === (route.tab ?? ""));
    for (const chip of chips) chip.ariaPressed = String(chip.value === route.only);
    search.show(route.q);
    for (const menu of menus) menu.show(route);
    // Findings are about the whole run.
    filters.hidden = route.tab === "findings";
  }

  return { element, update };
}
