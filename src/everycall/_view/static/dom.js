// Builds elements. A string child always becomes a text node, and nothing in the viewer parses markup:
// that is what keeps a model's text from ever running.

import { count } from "everycall/format.js";

const BATCH = 50;

/**
 * Makes an element from a selector such as "button.chip". An attribute named `on…` is a listener.
 * @template {string} Selector
 * @param {Selector} selector
 * @returns {ElementFor<Selector>}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened; null, false and "" are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

/**
 * Like `fill`, but focus and selected text survive wherever the content is the same, and so does a fold
 * whose summary is. A kept element keeps its old listeners.
 */
export function refill(element, ...children) {
  patch(element, fill(document.createElement("div"), children));
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  const had = [...old.childNodes];
  wanted.forEach((node, i) => {
    const current = had[i];
    if (!current) old.append(node);
    else if (current.isEqualNode(node)) return;
    else if (current.nodeName === "DETAILS") {
      if (!current.firstChild?.isEqualNode(node.firstChild)) current.replaceWith(node);
    } else if (current.hasChildNodes() && current.cloneNode().isEqualNode(node.cloneNode()))
      patch(current, node);
    else current.replaceWith(node);
  });
  for (const node of had.slice(wanted.length)) node.remove();
}

/** A fold whose content is built when it is first opened. */
export function fold(summary, content) {
  const details = h("details", {}, h("summary", {}, summary));
  const build = () => details.childNodes.length === 1 && details.append(h("div", {}, content()));
  details.addEventListener("toggle", build);
  return details;
}

/** Draws the first items of a long list, and a button that draws the next ones. */
export function inBatches(items, draw) {
  const rest = items.slice(BATCH);
  const onclick = ({ currentTarget: button }) => {
    const more = h("div", { tabindex: -1 }, inBatches(rest, draw));
    button.replaceWith(more);
    more.focus({ preventScroll: true });
  };
  return [
    items.slice(0, BATCH).map((item) => draw(item)),
    rest.length > 0 && h("button.more", { onclick }, `Show more (${count(rest.length)} left)`),
  ];
}

/** Sets a select only if it must, since that disturbs an open menu. */
export function choose(select, value = "") {
  if (select.value !== value) select.value = value;
}

export function emptyState(title, ...explanation) {
  return h("div.empty", {}, h("h2", {}, title), explanation);
}

/**
 * A search field. Once typing pauses it calls `onSearch(text, refines)`, where `refines` says that there
 * was a search before. Its `show(text)` follows the address without disturbing someone who is typing.
 */
export function searchField(label, onSearch) {
  let timer;
  let shown = "";
  const report = () => {
    const refines = shown !== "";
    shown = field.value;
    if (field.isConnected) onSearch(shown, refines);
  };
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(report, 120);
  };
  const field = h("input.search", { type: "search", placeholder: label, "aria-label": label, oninput });
  const show = (text = "") => {
    if (text !== shown) field.value = shown = text;
  };
  return Object.assign(field, { show });
}
