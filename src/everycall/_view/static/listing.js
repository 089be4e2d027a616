// The frame of a page that shows the answer to one question about the whole store.

import { emptyState, h, refill } from "everycall/dom.js";
import { noteTop } from "everycall/route.js";
import { poll } from "everycall/source.js";

const AWAIT_MS = 1500;

export const noRunsYet = (store = "") =>
  emptyState(
    "No runs yet",
    h("p", {}, "Record one, and it will appear here:"),
    h("pre", {}, "everycall run your_script.py"),
    store && h("p", {}, "Waiting for the store ", h("code", {}, store)),
  );

/**
 * Focus stays on the element with the same `data-key` when the content is drawn again.
 * @template {Answer} Reply
 * @param {Frame} frame
 * @param {Listing<Reply>} listing
 * @returns {Page}
 */
export function createListing(frame, { title, beside, controls, follow, ask, draw, everyMs }) {
  let stop = () => {};
  const content = h("div.stack");
  const onscroll = () => noteTop(Math.round(element.scrollTop) || null);
  const element = h(
    "main.listing",
    { tabindex: -1, onscroll },
    h("div.stack", {}, h("div.title", {}, h("h1", {}, title), beside), controls, content),
  );

  function show(children) {
    const hadFocus = content.contains(document.activeElement);
    const key = document.activeElement?.getAttribute("data-key");
    refill(content, children);
    content.ariaBusy = "false";
    if (!hadFocus) return;
    /** @type {HTMLElement | null} */
    const same = key ? content.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
    if (same || !content.contains(document.activeElement)) (same ?? element).focus({ preventScroll: true });
  }

  /** @param {Route} route */
  function update(route, arrived) {
    document.title = `${title} · everycall`;
    follow?.(route);
    content.ariaBusy = "true";
    /** @type {Reply | undefined} */
    let latest;
    const refresh = async (stopped) => {
      const began = performance.now();
      const answer = await ask(route, latest?.marker);
      if (stopped()) return;
      const isFirst = !latest;
      if (!latest || !answer.unchanged) latest = answer;
      frame.showProblem(null);
      show(latest.awaited ? noRunsYet(latest.store) : draw(latest, route, answer.now));
      if (isFirst && (arrived || !route.top)) element.scrollTop = Number(route.top) || 0;
      if (latest.awaited) return AWAIT_MS;
      // A slow question is asked less often, to spare a store that others are writing to.
      return everyMs && everyMs + (performance.now() - began) * 5;
    };
    stop();
    stop = poll(refresh, (error) => {
      if (latest) frame.showProblem(error);
      else show(emptyState("This cannot be shown", h("p", { role: "alert" }, error.message)));
    });
  }

  return { element, update, focus: () => element.focus(), close: () => stop() };
}
