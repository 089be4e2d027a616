// Which rows of a run pass its filters. No DOM here.

import { labelOf, modelName } from "everycall/labels.js";
import { addTotals, costText, noTotals } from "everycall/totals.js";

/** The parts of the address that filter a run. */
export const FILTERS = ["q", "only", "model", "session", "tool"];

const SEARCHED =
  `id call_id name kind model response_model provider api leg aux_task outcome status error_type
  error finish_reason source session_id turn_id task_id platform trace_id provider_request_id
  caller`.split(/\s+/);

/** For each filter that is a menu, the values that a row has. */
export const FACETS = {
  model: ({ kind, record }) => (kind === "attempt" ? [modelName(record)] : []),
  session: ({ kind, record }) => (kind !== "call" && record.session_id ? [record.session_id] : []),
  tool({ kind, record }) {
    if (kind === "step") return record.kind === "tool" ? [record.name] : [];
    return kind === "attempt" ? (record.tool_names ?? []) : [];
  },
};

/** @type {WeakMap<TreeNode, string[]>} */
const textsByNode = new WeakMap();

/**
 * The texts that a search reads, in lower case: what the row shows, and its record's short fields.
 * @param {TreeNode} node
 */
function textsOf(node) {
  const known = textsByNode.get(node);
  if (known) return known;
  const { kind, record, totals } = node;
  const { name, badges, note } = labelOf(node);
  const texts = [name, ...badges.map(([, text]) => text)];
  // A call's record is its last attempt, whose model and fields the others must not inherit.
  if (kind === "call") texts.push(note && "answered by");
  else texts.push(...SEARCHED.map((field) => record[field]), record.attributes, ...FACETS.tool(node));
  if (kind === "event") texts.push(note);
  // Digits are left out, or a search for the status 500 would find a cost of $0.2500.
  if (kind === "attempt") texts.push(costText(totals).replace(/[^a-z]/g, ""));
  const lowered = texts.filter(Boolean).map((text) => String(text).toLowerCase());
  textsByNode.set(node, lowered);
  return lowered;
}

/**
 * A test of rows for each word. One that is a whole session or tool does not match a longer one's name.
 * @param {TreeNode[]} nodes
 * @returns {((node: TreeNode) => boolean)[]}
 */
function wordTests(nodes, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return [];
  const named = nodes.flatMap((node) => [...FACETS.session(node), ...FACETS.tool(node)]);
  const names = new Set(named.map((name) => name.toLowerCase()));
  return words.map((word) => {
    const isIn = (text) => (names.has(word) && names.has(text) ? text === word : text.includes(word));
    return (node) => textsOf(node).some(isIn);
  });
}

/**
 * The nodes that pass the filters. A word or a tool that matches a step matches everything under it.
 * @param {Tree} tree
 * @param {Route} route
 */
export function matching({ nodes }, route) {
  const has = (facet, node) => !route[facet] || FACETS[facet](node).includes(route[facet]);
  const inherited = wordTests(nodes, route.q ?? "");
  if (route.tool) inherited.push((node) => has("tool", node));
  const unmet = new Map();
  return nodes.filter((node) => {
    if (inherited.length) {
      const left = (unmet.get(node.parent) ?? inherited).filter((test) => !test(node));
      unmet.set(node, left);
      if (left.length) return false;
    }
    return has("model", node) && has("session", node) && (!route.only || node.marks[route.only] === true);
  });
}

/**
 * What the matching attempts come to: in all, and under each row that holds any.
 * @param {Tree} tree
 * @param {TreeNode[]} matches
 */
export function totalsOfMatches({ nodes }, matches) {
  const attempts = matches.filter((node) => node.kind === "attempt");
  /** @type {Map<TreeNode, Totals>} */
  const byNode = new Map(attempts.map((node) => [node, node.totals]));
  const all = noTotals();
  for (const node of nodes.toReversed()) {
    const totals = byNode.get(node);
    if (!totals || !node.parent) continue;
    const above = node.depth === 0 ? all : (byNode.get(node.parent) ?? noTotals());
    byNode.set(node.parent, addTotals(above, totals));
  }
  const calls = new Set(attempts.map(({ record }) => record.call_id)).size;
  return { all: { ...all, calls, lost_s: 0 }, byNode };
}
