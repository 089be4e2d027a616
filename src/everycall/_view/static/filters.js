// The filters of the store's pages. In the address, `from` and `to` are the commands' --since and --until,
// and each `where.KEY=VALUE` is a --where. The server reads them, and says what is wrong with one.

import { choose, h, refill } from "everycall/dom.js";
import { icon } from "everycall/icons.js";
import { filter } from "everycall/route.js";

const WHERE = "where.";
const PERIODS = { "": "Any time", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days" };
const BOUNDS = { since: "from", until: "to" };
/** What attempts can be grouped and filtered by, besides `attr:NAME`. */
export const KEYS = "model provider session step aux leg run caller outcome day hour".split(" ");

/**
 * The parts of an address that are filters.
 * @param {Route} route
 */
export function filtersOf(route) {
  const isFilter = (name) => name === "from" || name === "to" || name.startsWith(WHERE);
  return Object.fromEntries(Object.entries(route).filter(([name]) => isFilter(name)));
}

export const where = (key, value) => ({ [WHERE + key]: value });

function drawChip([name, value]) {
  const key = Object.keys(BOUNDS).find((each) => BOUNDS[each] === name) ?? name.slice(WHERE.length);
  return h(
    "button.chip.filter",
    { value: name, title: "Remove this filter" },
    h("span", {}, key, "=", h("b", {}, value)),
    icon("error"),
  );
}

export function createFilters() {
  const period = h(
    "select",
    { "aria-label": "Period", onchange: () => filter({ from: period.value, to: null }) },
    Object.entries(PERIODS).map(([value, text]) => h("option", { value }, text)),
  );
  const field = h("input.search.where", {
    placeholder: "Add a filter: session=user-1",
    "aria-label": "Add a filter",
    list: "filter-keys",
    oninput: () => field.setCustomValidity(""),
    onkeydown: (event) => event.key === "Enter" && add(),
  });
  const suggestions = [...KEYS, "attr:NAME", ...Object.keys(BOUNDS)].map((key) =>
    h("option", { value: `${key}=` }),
  );
  const chips = h("div.chips", { onclick: remove });

  function add() {
    const [, key, value] = field.value.match(/^\s*([^=]+?)\s*=\s*(\S.*?)\s*$/) ?? [];
    if (!key) {
      field.setCustomValidity("Write KEY=VALUE, such as session=user-1 or since=2026-01-31.");
      field.reportValidity();
      return;
    }
    field.value = "";
    filter(Object.hasOwn(BOUNDS, key) ? { [BOUNDS[key]]: value } : where(key, value));
  }

  function remove(event) {
    const name = event.target.closest("button")?.value;
    if (!name) return;
    field.focus();
    filter({ [name]: null });
  }

  /** @param {Route} route */
  function show(route) {
    const isInMenu = Object.hasOwn(PERIODS, route.from ?? "");
    choose(period, isInMenu ? route.from : "");
    const others = Object.entries(filtersOf(route)).filter(([name]) => name !== "from" || !isInMenu);
    period.hidden = !isInMenu;
    refill(chips, others.map(drawChip));
  }

  return { elements: [period, field, h("datalist", { id: "filter-keys" }, suggestions), chips], show };
}
