"use strict";
// Works out which lanes, calls and notes pass the search text and the focus.

const LANES_AT_A_GLANCE = 12;

/** `calls` is null when all pass. `matches` counts the calls and notes that a search found. */
function applyFilter(trace, query, focus) {
  const text = query.trim().toLowerCase();
  const has = (...fields) => fields.some((field) => field.toLowerCase().includes(text));
  const channels = focus && new Set(trace.channelsOf(focus));
  const processes = laneOrder(trace).filter(
    (process) => !focus || takesPart(trace, focus, channels, process),
  );
  const shown = new Set(processes);
  const notes = [...trace.notes.keys()].filter((index) => {
    const note = trace.notes[index];
    return (
      shown.has(note.process) &&
      has(note.text, trace.places[note.place].label, trace.names[note.process])
    );
  });
  if (!text && !focus) return { processes, channels, notes, calls: null, matches: 0 };

  const inFocus = trace.sites.map((site) => !focus || site.channels.some((c) => channels.has(c)));
  const siteFound = trace.sites.map((site) => {
    const place = trace.places[site.place];
    return has(site.label, site.format, place.label, place.text);
  });
  const valueFound = text ? trace.previews.map((preview) => has(preview)) : [];
  const { site, preview } = trace.calls;
  const calls = new Uint8Array(trace.count);
  let matches = notes.length;
  for (const process of processes) {
    const { first, stop } = trace.lanes[process];
    const laneFound = has(trace.names[process]);
    for (let i = first; i < stop; i++) {
      if (inFocus[site[i]] && (laneFound || siteFound[site[i]] || valueFound[preview[i]])) {
        calls[i] = 1;
        matches++;
      }
    }
  }
  return { processes, channels, notes, calls, matches };
}

/** By rank, except that among many lanes the culprits and those who wait for them come first. */
function laneOrder(trace) {
  const ranks = [...trace.names.keys()];
  if (ranks.length <= LANES_AT_A_GLANCE) return ranks;
  const held = trace.blocked.filter(({ peers }) =>
    peers.some((peer) => trace.culprits.includes(peer)),
  );
  return [...new Set([...trace.culprits, ...held.map(({ process }) => process), ...ranks])];
}

function takesPart(trace, focus, channels, process) {
  if (focus.type === "process" && focus.index === process) return true;
  if (focus.type === "bundle" && trace.bundles[focus.index].hub === process) return true;
  return [...channels].some(
    (c) => trace.channels[c].writer === process || trace.channels[c].reader === process,
  );
}

/** The match that follows (direction 1) or precedes (-1) the selection in time, going round. */
function nextMatch(trace, filter, selection, direction) {
  // Notes are numbered after the calls, so that matches at the same moment still have an order.
  const orderOf = (item) => item.index + (item.type === "note" ? trace.count : 0);
  const anchored = ["call", "note"].includes(selection?.type);
  const since = anchored ? direction * trace.extentOf(selection).from : -Infinity;
  const sinceOrder = anchored ? direction * orderOf(selection) : 0;
  const best = [null, null]; // after the selection, and before it
  const consider = (moment, number) => {
    const time = direction * moment;
    const order = direction * number;
    const side = time > since || (time === since && order > sinceOrder) ? 0 : 1;
    const rival = best[side];
    if (!rival || time < rival.time || (time === rival.time && order < rival.order)) {
      best[side] = { time, order, number };
    }
  };
  filter.calls?.forEach((passes, call) => passes && consider(trace.calls.start[call], call));
  for (const note of filter.notes) consider(trace.notes[note].time, trace.count + note);
  const found = best[0] ?? best[1];
  if (!found) return null;
  const isNote = found.number >= trace.count;
  return { type: isNote ? "note" : "call", index: found.number - (isNote ? trace.count : 0) };
}
