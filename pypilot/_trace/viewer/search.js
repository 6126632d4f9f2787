"use strict";
// Works out which lanes, calls, attempts, notes and failures pass the search text and the focus.

const LANES_AT_A_GLANCE = 12;

/** `calls` and `attempts` are null when all pass. `matches` counts all that a search found. */
function applyFilter({ trace, query, focus, showsCalls }) {
  const text = query.trim().toLowerCase();
  const has = (...fields) => fields.some((field) => field.toLowerCase().includes(text));
  const routes = focus && new Set(trace.routesOf(focus));
  const taking = focus && processesIn(trace, focus, showsCalls ? routes : []);
  const processes = laneOrder(trace).filter((process) => !focus || taking.has(process));
  const shown = new Set(processes);
  const notes = [...trace.notes.keys()].filter((index) => {
    const note = trace.notes[index];
    return (
      shown.has(note.process) &&
      has(note.text, trace.places[note.place].label, trace.names[note.process])
    );
  });
  const failures = [...trace.failures.keys()].filter((index) => {
    const { process, place, text, cause } = trace.failures[index];
    const { label, text: source } = trace.places[place];
    return shown.has(process) && has(text, cause, label, source, trace.names[process]);
  });
  const calls = showsCalls && (text || focus) ? findCalls(trace, processes, routes, has) : null;
  const attempts = text ? findAttempts(trace, processes, has) : null;
  const count = (passes) => passes?.reduce((sum, one) => sum + one, 0) ?? 0;
  const matches = notes.length + failures.length + count(calls) + count(attempts);
  return { processes, routes, notes, failures, calls, attempts, matches };
}

function findCalls(trace, processes, routes, has) {
  const inFocus = trace.sites.map((site) => !routes || site.routes.some((r) => routes.has(r)));
  const siteFound = trace.sites.map((site) => {
    const place = trace.places[site.place];
    return has(site.label, site.format, place.label, place.text);
  });
  const valueFound = trace.previews.map((preview) => has(preview));
  const { site, preview } = trace.calls;
  const { write, read } = trace.messages;
  // A value is recorded by its writer alone, but it is its reader's too.
  const received = new Uint8Array(trace.count);
  for (let m = 0; m < write.length; m++) {
    if (write[m] !== NONE && read[m] !== NONE && valueFound[preview[write[m]]])
      received[read[m]] = 1;
  }
  const passes = new Uint8Array(trace.count);
  for (const process of processes) {
    const { first, stop, name } = trace.lanes[process];
    const laneFound = has(name);
    for (let i = first; i < stop; i++) {
      const found = laneFound || siteFound[site[i]] || valueFound[preview[i]] || received[i];
      if (found && inFocus[site[i]]) passes[i] = 1;
    }
  }
  return passes;
}

function findAttempts(trace, processes, has) {
  const { bounds, start } = trace.attempts;
  const passes = new Uint8Array(start.length);
  for (const process of processes) {
    const laneFound = has(trace.names[process]);
    for (let index = bounds[process]; index < bounds[process + 1]; index++) {
      const { label, state, outcome, error, details } = trace.attempt(index);
      passes[index] = laneFound || has(label, state, outcome, error, details);
    }
  }
  return passes;
}

/** By rank, except that among many lanes the culprits and those who wait for them come first. */
function laneOrder(trace) {
  const ranks = [...trace.names.keys()];
  if (ranks.length <= LANES_AT_A_GLANCE) return ranks;
  const held = trace.blocked.filter(({ peers }) =>
    peers.some((peer) => trace.culprits.includes(peer)),
  );
  const busy = trace.hasTasks ? [] : trace.busy.slice(0, LANES_AT_A_GLANCE / 2);
  const first = [...trace.culprits, ...busy.map(({ lane }) => lane)];
  return [...new Set([...first, ...held.map(({ process }) => process), ...ranks])];
}

function processesIn(trace, { type, index }, routes) {
  const own = type === "process" ? [index] : type === "bundle" ? [trace.bundles[index].hub] : [];
  return new Set([...own, ...[...routes].flatMap((route) => trace.routes[route].ends)]);
}

/** The match that follows (direction 1) or precedes (-1) the selection in time, going round. */
function nextMatch(trace, filter, selection, direction) {
  // All are numbered in one series, so that matches at the same moment still have an order.
  const firsts = { call: 0, note: trace.count, attempt: trace.count + trace.notes.length };
  firsts.failure = firsts.attempt + trace.attempts.start.length;
  const anchored = selection?.type in firsts;
  const since = anchored ? direction * trace.extentOf(selection).from : -Infinity;
  const sinceOrder = anchored ? direction * (firsts[selection.type] + selection.index) : 0;
  const best = [null, null]; // after the selection, and before it
  const consider = (type, index, moment) => {
    const time = direction * moment;
    const order = direction * (firsts[type] + index);
    const side = time > since || (time === since && order > sinceOrder) ? 0 : 1;
    const rival = best[side];
    if (!rival || time < rival.time || (time === rival.time && order < rival.order)) {
      best[side] = { time, order, item: { type, index } };
    }
  };
  for (const type of ["call", "attempt"]) {
    const { start } = trace.tableOf(type);
    filter[`${type}s`]?.forEach((passes, index) => passes && consider(type, index, start[index]));
  }
  for (const note of filter.notes) consider("note", note, trace.notes[note].time);
  for (const index of filter.failures) consider("failure", index, trace.failures[index].time);
  return (best[0] ?? best[1])?.item ?? null;
}
