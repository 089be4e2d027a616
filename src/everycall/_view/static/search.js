// Finds attempts by what was said in them, across the store.

import { emptyState, h } from "everycall/dom.js";
import { createFilters, filtersOf } from "everycall/filters.js";
import { count, moment, plural } from "everycall/format.js";
import { badge } from "everycall/icons.js";
import { createListing } from "everycall/listing.js";
import { filter, link } from "everycall/route.js";
import { runName } from "everycall/runs.js";
import { get } from "everycall/source.js";

const HINT =
  "It looks at messages, replies, tool calls and errors. A message that is resent counts where it first appears.";

/** `text` with each occurrence of `wanted` marked, whatever its case. */
function marked(text, wanted) {
  const pattern = new RegExp(`(${wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
  return text.split(pattern).map((piece, i) => (i % 2 ? h("mark", {}, piece) : piece));
}

/** @param {SearchAnswer["hits"][0]} hit */
function drawHit({ run_id, run_name, attempt_id, excerpt, found_in, model, started_at }, wanted) {
  const href = link({ run: run_id, attempt: attempt_id });
  return h(
    "li.hit",
    {},
    h(
      "header",
      {},
      h("a", { href, "data-key": href }, runName({ id: run_id, name: run_name })),
      badge(found_in === "error" ? "failure" : "plain", found_in),
      h("span", {}, [model, moment(started_at)].filter(Boolean).join(" · ")),
    ),
    h("p.text", {}, marked(excerpt, wanted)),
  );
}

/**
 * @param {SearchAnswer} answer
 * @param {Route} route
 */
function drawHits({ hits, cut }, route) {
  const wanted = route.q?.trim();
  if (!wanted)
    return emptyState("Which call said that?", h("p", {}, `Type some text and press Enter. ${HINT}`));
  if (!hits.length)
    return emptyState(
      "No attempt holds this text",
      h("p", {}, `${HINT} Runs without content cannot be searched.`),
    );
  const found = cut
    ? `These are the oldest ${count(hits.length)} attempts, and there are more. Choose a period, or add a filter.`
    : plural(hits.length, "attempt");
  return [
    h("p.since", {}, found),
    h(
      "ol.hits",
      {},
      hits.map((hit) => drawHit(hit, wanted)),
    ),
  ];
}

/** @returns {Page} */
export function createSearchPage(frame) {
  // A search may read the whole store, so it waits for Enter.
  const submit = () => filter({ q: field.value });
  const label = "Text in a message, reply, tool call or error";
  const onkeydown = (event) => event.key === "Enter" && submit();
  const field = h("input.search", { type: "search", placeholder: label, "aria-label": label, onkeydown });
  const filters = createFilters();
  const page = createListing(frame, {
    title: "Search",
    controls: h("div.toolbar", {}, field, h("button.chip", { onclick: submit }, "Search"), filters.elements),
    follow(route) {
      field.value = route.q ?? "";
      filters.show(route);
    },
    /** @returns {Promise<SearchAnswer>} */
    ask: (route) => get("search", { q: route.q, ...filtersOf(route) }),
    draw: drawHits,
  });
  return { ...page, focus: () => field.focus({ preventScroll: true }) };
}
