// Turns a run's flat records into the timeline's tree. No DOM here.
//
// - Every record appears once. One whose parent is not in the run becomes a root.
// - A call gets a node of its own only when it has more than one thing to show.
// - Nothing recurses, so depth is no limit.

import { addTotals, noTotals, totalsOf } from "everycall/totals.js";

/** What can stand out about an attempt, by its name in the address. */
export const MARKS = {
  error: "Failed",
  retry: "Retried",
  fallback: "Fallback",
  broken: "Broken streams",
  aux: "Auxiliary",
};

/** @param {Outline} attempt */
export const isBrokenStream = ({ streaming, outcome, status }) =>
  streaming && outcome !== "ok" && outcome !== "running" && status != null && status < 300;

/** A call that skips a cooling leg is marked on its attempt: a row each would bury the move itself. */
const hasRow = (event) =>
  event.name === "recover" || (event.name === "degrade" && event.reason !== "cooldown");

/**
 * @param {TreeNode["kind"]} kind
 * @returns {TreeNode}
 */
function newNode(kind, id, record, start, end) {
  const totals = noTotals();
  return {
    kind,
    id,
    key: `${kind}:${id}`,
    record,
    start,
    end,
    totals,
    depth: -1,
    gap: 0,
    parent: null,
    children: [],
    marks: {},
  };
}

/**
 * The event with which a `Fallback` gave up a reply that arrived whole: `accept` turned it down, or the
 * leg's own code then raised.
 * @param {Outline} attempt
 * @param {Outline | undefined} next
 * @param {FallbackEvent[]} events
 */
function turningDown(attempt, next, events) {
  if (attempt.outcome !== "ok") return undefined;
  const follows = ({ at }) => at >= attempt.started_at && at <= (next?.started_at ?? Infinity);
  return events.find(
    (event) => ["error", "reject"].includes(event.name) && event.leg === attempt.leg && follows(event),
  );
}

/**
 * @param {Outline} attempt
 * @param {Outline[]} attempts
 * @param {FallbackEvent[]} events
 */
function attemptNode(attempt, index, attempts, events) {
  const node = newNode("attempt", attempt.id, attempt, attempt.started_at, attempt.ended_at);
  const before = attempts[index - 1];
  node.totals = totalsOf(attempt);
  node.move = events.find((event) => event.name === "degrade" && event.degrade_to === attempt.leg);
  node.isRetry = attempt.retry_count > 0 && (!before || before.leg === attempt.leg);
  node.gap = before?.ended_at == null ? 0 : Math.max(0, attempt.started_at - before.ended_at);
  node.call = { attempts, events };
  node.turnedDown = turningDown(attempt, attempts[index + 1], events);
  node.marks = {
    error: attempt.outcome === "error",
    retry: attempts.length > 1 || attempt.retry_count > 0,
    fallback: events.some((event) => event.name === "degrade"),
    broken: isBrokenStream(attempt),
    aux: attempt.aux_task != null,
  };
  return node;
}

/** @param {FallbackEvent} event */
function eventNode(event) {
  const node = newNode("event", `${event.call_id}:${event.name}:${event.leg}`, event, event.at, event.at);
  node.marks.fallback = true;
  return node;
}

function adopt(parent, child) {
  child.parent = parent;
  parent.children.push(child);
}

/**
 * `nodes` is in display order, parents first.
 * @param {{attempts: Map<string, Outline>, steps: Map<string, Step>, events: Map<string, FallbackEvent>}} records
 * @returns {Tree}
 */
export function buildTree({ attempts, steps, events }) {
  const root = newNode("root", "", null, 0, 0);
  const stepNodes = new Map();
  for (const step of steps.values()) {
    const node = newNode("step", step.id, step, step.started_at, step.ended_at);
    node.name = step.name;
    node.marks.error = step.outcome === "error";
    stepNodes.set(step.id, node);
  }
  const place = (node, stepId) => adopt(stepNodes.get(stepId) ?? root, node);
  for (const node of stepNodes.values()) place(node, node.record.parent_id);

  const calls = Map.groupBy(attempts.values(), (attempt) => attempt.call_id);
  const eventsByCall = Map.groupBy(events.values(), (event) => event.call_id);
  for (const [id, tries] of calls) {
    tries.sort((a, b) => a.retry_count - b.retry_count || a.started_at - b.started_at);
    const told = eventsByCall.get(id) ?? [];
    const parts = tries.map((attempt, index) => attemptNode(attempt, index, tries, told));
    let holder = stepNodes.get(tries[0].step_id) ?? root;
    if (tries.length > 1) {
      const last = tries[tries.length - 1];
      const call = newNode("call", id, last, tries[0].started_at, last.ended_at);
      adopt(holder, call);
      holder = call;
    }
    for (const part of [...told.filter(hasRow).map(eventNode), ...parts]) adopt(holder, part);
  }
  for (const [id, told] of eventsByCall) {
    if (!calls.has(id)) for (const event of told.filter(hasRow)) place(eventNode(event), event.step_id);
  }

  /** @type {TreeNode[]} */
  const nodes = [];
  const stack = [root];
  for (let node = stack.pop(); node; node = stack.pop()) {
    if (node !== root) nodes.push(node);
    node.children.sort((a, b) => a.start - b.start);
    for (const child of node.children.toReversed()) {
      child.depth = node.depth + 1;
      stack.push(child);
    }
  }
  const turns = nodes.filter(
    ({ kind, record }) => kind === "step" && record.kind === "turn" && record.name === "turn",
  );
  for (const session of Map.groupBy(turns, (node) => node.record.session_id).values()) {
    for (const [i, node] of session.entries()) node.name = `turn ${i + 1}`;
  }
  for (const node of nodes.toReversed()) addTotals((node.parent ?? root).totals, node.totals);
  return { nodes, byKey: new Map(nodes.map((node) => [node.key, node])) };
}

/**
 * The node with this id, or the only one of its kind whose id starts so.
 * @param {Tree} tree
 */
export function findNode({ nodes, byKey }, kind, id) {
  const exact = byKey.get(`${kind}:${id}`);
  if (exact) return exact;
  const found = nodes.filter((node) => node.kind === kind && node.id.startsWith(id));
  return found.length === 1 ? found[0] : undefined;
}

/**
 * The rows to show: the matches with their ancestors, less whatever is folded away.
 * @param {Tree} tree
 */
export function visibleRows({ nodes }, matches, folded) {
  const kept = new Set();
  for (const match of matches) {
    for (let node = match; node && !kept.has(node); node = node.parent) kept.add(node);
  }
  let foldedDepth = Infinity;
  return nodes.filter((node) => {
    if (node.depth > foldedDepth || !kept.has(node)) return false;
    foldedDepth = folded.has(node.key) ? node.depth : Infinity;
    return true;
  });
}
