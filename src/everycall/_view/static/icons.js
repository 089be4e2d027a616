// Icons, and the badges made of them. Each state has a shape and a word as well as a colour.

import { h } from "everycall/dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const PATHS = {
  ok: "M3.5 8.5l3 3 6-7",
  error: "M4 4l8 8M12 4l-8 8",
  running: "M8 2a6 6 0 1 1-6 6",
  cancelled: `${RING}M4 12l8-8`,
  refused: `${RING}M5 8h6`,
  abandoned: "M4 4h8v8H4z",
  interrupted: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  waiting: "M5.5 3.5v9M10.5 3.5v9",
  retry: "M13 8a5 5 0 1 1-1.7-3.750M12 1.5v3.2H8.8",
  fallback: "M3 2.5V7a3 3 0 0 0 3 3h7M10 7l3 3-3 3",
  recover: "M13 13.5V9a3 3 0 0 0-3-3H3M6 3L3 6l3 3",
  aux: "M8 2l6 6-6 6-6-6z",
  broken: "M1.5 8H5l1.5-4M14.5 8H11l-1.5 4",
  turn: "M2.5 3h11v7.5H7l-3 3v-3H2.5z",
  tool: "M3 4l4 4-4 4M8.5 12.5H13",
  agent: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5M3 13.5c.5-4.5 9.5-4.5 10 0",
  step: "M3 4h10M6 8h7M6 12h7",
  media: "M2 3h12v10H2zM2 11l4-4 4 4 2-2 2 2",
  chevron: "M6 4l4 4-4 4",
  theme: `${RING}v12M8 5h4.5M8 8h6M8 11h4.5`,
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.1M8 6.8h.1M11.5 6.8h.1M5.5 9.6h5",
  compare: "M2.5 5h10M10 2.5L12.5 5 10 7.5M13.5 11h-10M6 8.5L3.5 11 6 13.5",
  logo: "M2 3.5h6M5 8h6M8 12.5h6",
};

export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  const known = Object.hasOwn(PATHS, name) ? name : "step";
  svg.classList.add("icon", `icon-${known}`);
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", PATHS[known]);
  return svg;
}

export function badge(tone, text) {
  const shape = Object.hasOwn(PATHS, tone) && icon(tone);
  return h("span.badge", { "data-tone": tone, title: text }, shape, h("span", {}, text));
}
