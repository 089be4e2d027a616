// The scrolling tree. Only the rows in view exist, so its cost does not grow with the run.
//
// - Focus stays on the tree itself and the cursor is a key, so neither is lost when rows are rebuilt.
// - When rows arrive, the top row in view stays where it is, unless the last row was in view and
//   nothing is selected: then the view follows the end.

import { choose, emptyState, fill, h } from "everycall/dom.js";
import { duration } from "everycall/format.js";
import { SELECTABLE, go, noteTop } from "everycall/route.js";
import { drawRow, endOf, isOpenEnded } from "everycall/rows.js";
import { noTotals } from "everycall/totals.js";
import { visibleRows } from "everycall/tree.js";

const ROW_PX = 28;
const SPARE_ROWS = 6;
const AXES = { "": "Axis: rows in view", run: "Axis: whole run", selection: "Axis: selection" };
const NO_TOTALS = noTotals();
const TICK_PX = 50;
const TICK_STEPS_S = [0.001, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
TICK_STEPS_S.push(10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400);

function tickLabel(seconds, step) {
  if (step >= 60) return duration(seconds).replace(/(?<=\D) 0 \w+$/, "");
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  if (seconds < 60) return `${seconds.toFixed(digits)} s`;
  const clock = new Date(Math.round(seconds * 1000)).toISOString().slice(14, digits ? 20 + digits : 19);
  return seconds < 3600 ? clock : `${Math.floor(seconds / 3600)}:${clock}`;
}

/** `onOpen(node, {replace})` is called when the user picks a row. */
export function createTimeline(onOpen) {
  const folded = new Set();
  const drawn = new Map();
  /** @type {TimelineView} Unset until the first `update`. */
  let view;
  /** @type {[number, number] | null} */
  let wholeRange = null;
  /** @type {TreeNode[]} */
  let rows = [];
  let cursor = "";
  let lastTop = 0;

  const axis = h("span.track.axis", { "aria-hidden": "true" });
  const axisChoice = h(
    "select.axis-choice",
    { "aria-label": "Time axis", onchange: () => go({ axis: axisChoice.value }) },
    Object.entries(AXES).map(([value, text]) => h("option", { value }, text)),
  );
  const canvas = h("div.canvas", { role: "none" });
  const nothing = h("div");
  const scroller = h(
    "div.scroller",
    {
      role: "tree",
      tabindex: 0,
      "aria-label": "Timeline",
      onscroll,
      onscrollend: draw,
      onkeydown,
      onfocus,
      onclick,
    },
    canvas,
  );
  const heading = (column, text) => h(`span.figure.${column}`, {}, text);
  const columns = [heading("tokens", "Tokens"), heading("cost", "Cost"), heading("time", "Time")];
  const head = h("div.row.head", {}, h("span.label", {}, "Steps and attempts", axisChoice), columns, axis);
  const element = h("div.timeline", { style: { "--row": `${ROW_PX}px` } }, head, nothing, scroller);
  new ResizeObserver(draw).observe(scroller);

  const indexOf = (key) => rows.findIndex((node) => node.key === key);

  function listRows() {
    const top = scroller.scrollTop;
    const wasAtEnd = rows.length > 0 && top + scroller.clientHeight >= rows.length * ROW_PX - 2;
    const anchor = rows[Math.floor(top / ROW_PX)];
    rows = visibleRows(view.tree, view.matches, folded);
    canvas.style.height = `${rows.length * ROW_PX}px`;
    const index = top > 0 && anchor ? indexOf(anchor.key) : -1;
    if (index >= 0) scroller.scrollTop = index * ROW_PX + (top % ROW_PX);
    return wasAtEnd;
  }

  function timeRange(inView) {
    const chosen = view.axis === "selection" && view.tree.byKey.get(view.selected);
    // A step that lasts the whole run must not stretch the axis while its children are in view.
    const leaves = inView.filter((node) => !node.children.length || folded.has(node.key));
    let nodes = leaves.length ? leaves : inView;
    if (chosen) nodes = [chosen.parent?.kind === "call" ? chosen.parent : chosen];
    if (view.axis !== "run") return rangeOf(nodes);
    wholeRange ??= rangeOf(view.tree.nodes);
    return wholeRange;
  }

  /**
   * @param {TreeNode[]} nodes
   * @returns {[number, number]}
   */
  function rangeOf(nodes) {
    const from = nodes.reduce((least, node) => Math.min(least, node.start - node.gap), Infinity);
    const to = nodes.reduce((most, node) => Math.max(most, endOf(node, view.now)), from + 0.001);
    const roomAfter = nodes.some(isOpenEnded) ? 0.2 : 0.01;
    return [from - (to - from) * 0.01, to + (to - from) * roomAfter];
  }

  function drawAxis([from, to], width) {
    const tickPx = to - view.origin < 60 ? TICK_PX : 1.5 * TICK_PX;
    const least = ((to - from) * tickPx) / width;
    const step = TICK_STEPS_S.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
    const ticks = [];
    for (let n = Math.max(0, Math.ceil((from - view.origin) / step)); view.origin + n * step < to; n++) {
      const left = (view.origin + n * step - from) / (to - from);
      const fits = (1 - left) * width > tickPx * 0.7;
      ticks.push(h("span", { style: { left: `${left * 100}%` } }, fits && tickLabel(n * step, step)));
    }
    fill(axis, ticks);
  }

  function draw() {
    if (!view) return;
    const axisWidth = axis.clientWidth;
    const top = Math.floor(scroller.scrollTop / ROW_PX);
    const bottom = Math.ceil((scroller.scrollTop + scroller.clientHeight) / ROW_PX);
    // While the scrollbar is dragged every row is new in each frame, and spare ones would never be seen.
    const spare = Math.abs(top - lastTop) > bottom - top ? 0 : SPARE_ROWS;
    lastTop = top;
    const first = Math.max(0, top - spare);
    const wanted = rows.slice(first, bottom + spare);
    const range = timeRange(rows.slice(top, bottom));
    const keys = new Set(wanted.map((node) => node.key));
    for (const [key, row] of drawn) {
      if (keys.has(key)) continue;
      row.element.remove();
      drawn.delete(key);
    }
    /** @type {HTMLElement | null} */
    let above = null;
    wanted.forEach((node, i) => {
      const row = rowFor(node);
      // Screen readers follow the document's order, not the positions.
      const inPlace = above ? above.nextSibling : canvas.firstChild;
      if (inPlace !== row.element) canvas.insertBefore(row.element, inPlace);
      above = row.element;
      row.element.style.top = `${(first + i) * ROW_PX}px`;
      row.element.setAttribute("aria-selected", node.key === view.selected);
      row.element.classList.toggle("cursor", node.key === cursor);
      row.layOut(...range);
    });
    if (drawn.has(cursor)) scroller.setAttribute("aria-activedescendant", cursor);
    else scroller.removeAttribute("aria-activedescendant");
    if (wanted.length && axisWidth) drawAxis(range, axisWidth);
    else fill(axis);
  }

  function rowFor(node) {
    const isFolded = folded.has(node.key);
    const end = endOf(node, view.now);
    const totals = view.shownTotals ? (view.shownTotals.get(node) ?? NO_TOTALS) : node.totals;
    const old = drawn.get(node.key);
    if (old?.node === node && old.isFolded === isFolded && old.end === end && old.totals === totals)
      return old;
    const row = {
      ...drawRow(node, { now: view.now, folded: isFolded, totals }),
      node,
      isFolded,
      end,
      totals,
    };
    row.element.id = node.key;
    old?.element.remove();
    drawn.set(node.key, row);
    return row;
  }

  function moveCursor(node, { centre = false } = {}) {
    cursor = node.key;
    const y = indexOf(cursor) * ROW_PX;
    const { scrollTop, clientHeight } = scroller;
    if (y >= 0 && (y < scrollTop || y + ROW_PX > scrollTop + clientHeight)) {
      if (centre) scroller.scrollTop = y - clientHeight / 3;
      else scroller.scrollTop = y < scrollTop ? y : y + ROW_PX - clientHeight;
    }
    draw();
  }

  function toggle(node) {
    if (!folded.delete(node.key)) folded.add(node.key);
    listRows();
    moveCursor(node);
  }

  function onclick(event) {
    const node = drawn.get(event.target.closest(".row")?.id)?.node;
    if (!node) return;
    if (node.children.length && (node.kind === "call" || event.target.closest(".twisty")))
      return toggle(node);
    moveCursor(node);
    onOpen(node, { replace: false });
  }

  function onscroll() {
    draw();
    const index = Math.round(scroller.scrollTop / ROW_PX);
    if (scroller.clientHeight) noteTop(index > 0 ? rows[index]?.key : null);
  }

  /** Puts the row with this key at the top, if it is listed, and says whether it is. */
  function scrollTo(key) {
    const index = indexOf(key);
    if (index >= 0) scroller.scrollTop = index * ROW_PX;
    draw();
    return index >= 0;
  }

  function onfocus() {
    if (indexOf(cursor) >= 0) return;
    cursor = rows[Math.ceil(scroller.scrollTop / ROW_PX)]?.key;
    draw();
  }

  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !rows.length) return;
    const index = indexOf(cursor);
    const node = rows[Math.max(0, index)];
    const page = Math.floor(scroller.clientHeight / ROW_PX) - 1;
    const at = (i) => rows[Math.max(0, Math.min(rows.length - 1, i))];
    const troubled = ({ marks }) => marks.error || marks.broken;
    const isOpen = node.children.length > 0 && !folded.has(node.key);
    const actions = {
      ArrowDown: () => at(index + 1),
      ArrowUp: () => at(index - 1),
      j: () => at(index + 1),
      k: () => at(index - 1),
      PageDown: () => at(index + page),
      PageUp: () => at(index - page),
      Home: () => at(0),
      End: () => at(Infinity),
      n: () => rows.slice(index + 1).find(troubled),
      p: () => rows.slice(0, Math.max(0, index)).findLast(troubled),
      ArrowLeft: () => (isOpen ? toggle(node) : node.depth > 0 && node.parent),
      ArrowRight: () => node.children.length > 0 && (isOpen ? at(index + 1) : toggle(node)),
      " ": () => node.children.length > 0 && toggle(node),
      Enter: () => (node.kind === "call" ? toggle(node) : onOpen(node, { replace: false })),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    const target = actions[event.key]();
    if (!target) return;
    moveCursor(target);
    if (view.selected && SELECTABLE.includes(target.kind)) onOpen(target, { replace: true });
  }

  /** @param {TimelineView} next */
  function update(next) {
    const last = view;
    view = next;
    wholeRange = null;
    choose(axisChoice, next.axis);
    const refiltered = last?.filters !== next.filters;
    const selected = next.tree.byKey.get(next.selected);
    const isNewlySelected = last?.selected !== next.selected || !last?.tree.byKey.has(next.selected);
    const reveal = selected && (refiltered || isNewlySelected);
    if (refiltered) {
      folded.clear();
      scroller.scrollTop = 0;
    }
    if (reveal) for (let node = selected.parent; node; node = node.parent) folded.delete(node.key);
    if (reveal || last?.matches !== next.matches) {
      const wasAtEnd = listRows();
      if (wasAtEnd && !refiltered && !next.selected) scroller.scrollTop = rows.length * ROW_PX;
      fill(nothing, !rows.length && emptyState(...next.empty));
    }
    if (reveal) moveCursor(selected, { centre: true });
    else draw();
  }

  return { element, update, scrollTo, focus: () => scroller.focus({ preventScroll: true }) };
}
