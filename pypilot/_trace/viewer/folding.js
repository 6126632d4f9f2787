"use strict";
// Finds the processes that a small diagram can show as one box, because they are wired alike.

const MOST_ALIKE = 6;
const KEPT_ALIKE = 3;

/** Returns groups of ranks. The first few of a kind, and any culprit, stay out of them. */
function foldableGroups(trace) {
  const bundleOf = new Map(trace.bundles.flatMap(({ channels }, b) => channels.map((c) => [c, b])));
  const wiring = trace.names.map(() => []);
  trace.channels.forEach(({ writer, reader }, channel) => {
    wiring[writer].push(`to ${reader} by ${bundleOf.get(channel)}`);
    wiring[reader].push(`from ${writer} by ${bundleOf.get(channel)}`);
  });
  trace.bundles.forEach(({ kind, hub, members }, b) => {
    for (const member of members) wiring[member].push(`in ${b}`);
    if (kind === "queue") wiring[hub].push(`fills ${b}`);
  });
  const waitsOf = new Map(trace.blocked.map(({ process, peers }) => [process, peers]));
  const kinds = new Map();
  wiring.slice(0, trace.findings.processes.length).forEach((links, process) => {
    if (trace.culprits.includes(process)) return;
    const kind = `${links.sort()} ${waitsOf.get(process)}`;
    if (!kinds.has(kind)) kinds.set(kind, []);
    kinds.get(kind).push(process);
  });
  return [...kinds.values()]
    .filter((alike) => alike.length > MOST_ALIKE)
    .map((alike) => alike.slice(KEPT_ALIKE));
}

/** Joins the lines that run side by side to or from a box of folded processes. */
function mergeFoldedLines(lines) {
  const merged = [];
  const kept = lines.filter((line) => {
    const folded = [line.from, line.to].find(({ part }) => part.type === "folded");
    if (!folded) return true;
    const twin = merged.find(({ from, to }) => from === line.from && to === line.to);
    if (!twin) merged.push({ ...line, part: folded.part, routes: [...line.routes] });
    else if (twin.routes[0] !== line.routes[0]) twin.routes.push(...line.routes);
    return false;
  });
  return [...kept, ...merged];
}
