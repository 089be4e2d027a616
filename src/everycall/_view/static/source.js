// Where records come from: the server, or the data inside a report. Both answer in the same shapes.

import { JSON_STRING } from "everycall/json.js";

/** Asks one of the server's `/api` routes. Pages that a report does not have use this directly. */
export async function get(path, query = {}) {
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(Object.entries(query).filter(([, v]) => v))}`);
  } catch {
    throw new Error("The viewer's server does not answer. Is “everycall view” still running?");
  }
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Error(body?.error ?? `The server answered ${response.status}.`);
  return body;
}

/** @type {Source} */
const server = {
  live: true,
  run: (query) => get("run", query),
  attempt: (query) => get("attempt", query),
  explain: (query) => get("explain", query),
};

/**
 * `report.py` describes how the contents are packed.
 * @returns {Source}
 */
function report({ timeline, contents, shared, messages, explanation }) {
  /** @returns {number[]} */
  function messageIndexes(content) {
    const chain = [content];
    while (chain.at(-1).previous) chain.push(contents[chain.at(-1).previous.id]);
    const unpack = (base, each) =>
      each.messages.flatMap((item) => (Array.isArray(item) ? base.slice(...item) : item));
    return chain.reduceRight(unpack, []);
  }

  function unpackMessage([sent, packed]) {
    const literals = sent.match(JSON_STRING);
    const restore = (_, value) =>
      value?.literal === undefined ? value : JSON.parse(literals[value.literal]);
    return JSON.parse(JSON.stringify(packed), restore);
  }

  return {
    live: false,
    onlyRun: timeline.run.id,
    run: async () => timeline,
    explain: async () => explanation,
    async attempt({ id }) {
      const content = contents[id];
      const fields = Object.entries(content.shared).map(([name, index]) => [name, JSON.parse(shared[index])]);
      const rows = content.messages && messageIndexes(content).map((index) => messages[index]);
      const sent = { messages: rows?.map(([text]) => text), history: rows?.map(unpackMessage) };
      return { ...content, ...Object.fromEntries(fields), ...sent };
    },
  };
}

const embedded = document.getElementById("report-data");
export const source = embedded ? report(JSON.parse(embedded.textContent)) : server;

/**
 * Calls `refresh` now, and again after the milliseconds that it returns, if any, while the tab is visible.
 * Calls never overlap. Returns a function that stops it.
 */
export function poll(refresh, onError) {
  let timer;
  let stopped = false;
  const tick = async (first) => {
    let wait = 500;
    try {
      if (first || !document.hidden) wait = await refresh(() => stopped);
    } catch (error) {
      if (!stopped) onError(error);
      wait = 2000;
    }
    if (source.live && !stopped && wait != null) timer = setTimeout(tick, wait);
  };
  tick(true);
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}
