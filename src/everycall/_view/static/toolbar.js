// A run's tabs and filters. They only change the address; the page follows it.

import { choose, h, refill, searchField } from "everycall/dom.js";
import { count } from "everycall/format.js";
import { icon } from "everycall/icons.js";
import { currentRoute, go } from "everycall/route.js";
import { MARKS } from "everycall/tree.js";

export function createToolbar() {
  /** @type {Tree | null} */
  let counted = null;
  /** @type {string[]} */
  let models = [];
  const tab = (name, text) => h("button", { value: name, onclick: () => go({ tab: name }) }, text);
  const tabs = [tab("", "Timeline"), tab("charts", "Charts")];
  const search = searchField("Filter by step, model, tool, error…", (q, replace) => go({ q }, { replace }));
  const model = h("select", { "aria-label": "Model", onchange: () => go({ model: model.value }) });
  const chips = Object.entries(MARKS).map(([mark, text]) => {
    const onclick = () => go({ only: currentRoute().only !== mark && mark });
    return h("button.chip", { value: mark, "data-tone": mark, onclick }, icon(mark), text, h("b"));
  });
  const element = h("div.toolbar", {}, h("div.tabs", {}, tabs), search, h("div.chips", {}, chips), model);

  /** @param {Tree} tree */
  function recount(tree) {
    counted = tree;
    const attempts = tree.nodes.filter((node) => node.kind === "attempt");
    models = [...new Set(attempts.map(({ record }) => record.model))].filter(Boolean).sort();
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
    const names = new Set([...models, route.model].filter(Boolean));
    refill(
      model,
      h("option", { value: "" }, "All models"),
      [...names].map((name) => h("option", { value: name }, name)),
    );
    choose(model, route.model);
  }

  return { element, update };
}
