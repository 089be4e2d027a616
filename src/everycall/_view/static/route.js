// The address holds everything worth sharing: #run=ID&attempt=ID&q=…  A fragment works from file:// too.
//
// Its `top` is how far the page is scrolled. That follows the page, and leads it only on arrival: from a
// link, or by Back or Forward.

const SETTLE_MS = 200;
/** The kinds of record that can be selected, each by the part of the address that has its name. */
export const SELECTABLE = ["attempt", "step", "event"];

/** @type {{view: string, top: string | null} | null} A scroll position that is not yet in the address. */
let unsaved = null;
let saveTimer;
let lastOwnMove = "";

/** @returns {Route} */
export function currentRoute(hash = location.hash) {
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}

export function link(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

const currentView = () => link({ ...currentRoute(), top: null });

/** Changes some parts of the address. Small moves `replace`, so that Back skips them. */
export function go(changes, { replace = false } = {}) {
  saveTop();
  const address = link({ ...currentRoute(), ...changes });
  if (address === link(currentRoute())) return;
  if (replace) location.replace(address);
  else location.hash = address;
  lastOwnMove = currentView();
}

/** Changes what is listed, which starts the list again from its top. */
export function filter(changes, options = {}) {
  go({ ...changes, top: null, page: null }, options);
}

/** Puts the scroll position in the address once it settles: browsers limit how often that may change. */
export function noteTop(top) {
  unsaved = { view: currentView(), top };
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveTop, SETTLE_MS);
}

function saveTop() {
  if (unsaved?.view === currentView())
    history.replaceState(null, "", link({ ...currentRoute(), top: unsaved.top }));
  unsaved = null;
}

/** Calls `onMove({arrived, left})` for each new address. `arrived` says that `go` did not make it. */
export function followAddress(onMove) {
  addEventListener("click", saveTop, { capture: true });
  addEventListener("hashchange", ({ oldURL }) => {
    const arrived = lastOwnMove !== currentView();
    if (arrived) lastOwnMove = "";
    onMove({ arrived, left: currentRoute(new URL(oldURL).hash) });
  });
  onMove({ arrived: true, left: null });
}

/** The changes that select one record, or nothing. */
export function selecting(kind, id) {
  return Object.fromEntries(SELECTABLE.map((each) => [each, each === kind ? id : null]));
}

/** A link to another record of this run. It drops the filters, which might hide that record. */
export function linkTo(kind, id) {
  const { run, axis } = currentRoute();
  return link({ run, axis, ...selecting(kind, id) });
}
