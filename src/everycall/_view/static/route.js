// The address holds everything worth sharing: #run=ID&attempt=ID&q=…  A fragment works from file:// too.

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function link(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/** Changes some parts of the address. Small moves `replace`, so that Back skips them. */
export function go(changes, { replace = false } = {}) {
  const address = link({ ...currentRoute(), ...changes });
  if (address === link(currentRoute())) return;
  if (replace) location.replace(address);
  else location.hash = address;
}

/** The changes that select one attempt or step, or nothing. */
export function selecting(kind, id) {
  return { attempt: null, step: null, ...(kind && { [kind]: id }) };
}

/** A link to another record of this run. It drops the filters, which might hide that record. */
export function linkTo(kind, id) {
  const { run, axis } = currentRoute();
  return link({ run, axis, ...selecting(kind, id) });
}
