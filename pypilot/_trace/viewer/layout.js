"use strict";
// Places the diagram's boxes and routes its lines. Processes stand in columns by their distance
// from MAIN. A bundle is a box beside its hub, through which its channels run.

const BOX = { height: 26, lineHeight: 14, widestLine: 200, mostLetters: 160, port: 9 };
const GAP = { row: 8, roomyRow: 34, least: 14, most: 130, margin: 12, bow: 30, label: 17 };
const LONGEST_LABEL = 80;
const LABEL_HEIGHT = 12;
const MOST_TEAMS = 24;

/** Each of `groups` is a list of processes that share one box. */
function layOutDiagram(trace, groups) {
  const waits = new Map(trace.blocked.map((entry) => [entry.process, entry]));
  const processes = trace.findings.processes.map(({ name, state }, index) => {
    const blocked = waits.get(index);
    const ended =
      trace.culprits.includes(index) && ["failed", "finished"].includes(state) ? state : "";
    const remark = blocked?.peers.length ? `waits for ${trace.peersOf(blocked, 1)}` : ended;
    return box({ type: "process", index }, name, remark);
  });
  for (const group of groups) {
    const name = `${group.length} more like these`;
    const shared = box({ type: "folded", name }, name, "");
    for (const process of group) processes[process] = shared;
  }
  const bundles = trace.bundles.map(({ name, kind }, index) =>
    box({ type: "bundle", index }, name, kind),
  );
  const further = furtherTeams(trace);
  const name = counted(further.length, "more team");
  const shared = box({ type: "folded", name }, name, "");
  for (const index of further) bundles[index] = shared;
  const lines = mergeFoldedLines(linesOf(trace, processes, bundles));
  const plain = lines.filter((line) => !line.bundle);
  for (const line of plain) {
    const folded = line.part.type === "folded";
    line.label = folded
      ? counted(line.routes.length, "channel")
      : abridged(trace.nameOf(line.part), LONGEST_LABEL);
    line.labelWidth = textWidth(line.label, 10) + 8;
  }
  assignColumns(trace, processes, bundles);
  const boxes = [...new Set([...processes, ...bundles])];
  makeRoomForEnds(lines);
  const passages = passagesFor(plain);
  const size = placeBoxes([...passages, ...boxes], lines);
  routeLines(lines, passages);
  placeLabels(plain);
  return { boxes, lines, ...size };
}

/** A loop of splits can make thousands of teams. One in which a call is stuck keeps its box. */
function furtherTeams(trace) {
  const calls = trace.blocked.filter(({ call }) => call !== null);
  const stuck = new Set(calls.map(({ call }) => trace.siteOf(call).bundle));
  return trace.bundles
    .flatMap(({ isTeam }, index) => (isTeam && !stuck.has(index) ? [index] : []))
    .slice(MOST_TEAMS);
}

function box(part, name, remark) {
  const titles = wrapped(abridged(name, BOX.mostLetters), 12, 600);
  const subtitles = remark ? wrapped(abridged(remark, BOX.mostLetters), 10) : [];
  const widths = [
    ...titles.map((text) => textWidth(text, 12, 600)),
    ...subtitles.map((text) => textWidth(text, 10)),
  ];
  const height = BOX.height + (widths.length - 1) * BOX.lineHeight;
  // The spare twentieth is for the fonts of whoever opens a saved copy.
  return { part, titles, subtitles, width: 1.05 * Math.max(...widths, 30) + 18, height };
}

/** Breaks a name into lines that fit in a box: after a space or a sign if it can. */
function wrapped(text, size, weight) {
  const fits = (line) => textWidth(line, size, weight) <= BOX.widestLine;
  const pieces = text.split(/(?<=[ _/-])/).flatMap((word) => (fits(word) ? word : [...word]));
  const lines = [""];
  for (const piece of pieces) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines;
}

function linesOf(trace, processes, bundles) {
  const waits = trace.findings.ending.state === "deadlock" ? trace.blocked : [];
  const stuckChannels = new Set(waits.flatMap((entry) => entry.channels));
  const lines = [];
  const add = (from, to, part, routes, bundle, stuck) =>
    lines.push({
      from,
      to,
      part,
      routes,
      bundle,
      stuck: stuck ?? routes.some((r) => stuckChannels.has(r)),
    });
  trace.bundles.forEach((bundle, index) => {
    const inward = ["gatherer", "reducer", "selector"].includes(bundle.kind);
    const [hub, middle] = [processes[bundle.hub], bundles[index]];
    const here = waits.filter(({ call }) => call !== null && trace.siteOf(call).bundle === index);
    const involved = new Set(here.flatMap(({ process, peers }) => [process, ...peers]));
    if (!bundle.isTeam) {
      const ends = inward ? [middle, hub] : [hub, middle];
      add(...ends, middle.part, bundle.routes, bundle, involved.has(bundle.hub) || null);
    }
    for (const member of bundle.members) {
      add(middle, processes[member], middle.part, bundle.routes, bundle, involved.has(member));
    }
    for (const channel of bundle.channels) {
      const { writer, reader } = trace.channels[channel];
      const ends = inward ? [processes[writer], middle] : [middle, processes[reader]];
      add(...ends, { type: "channel", index: channel }, [channel], bundle);
    }
  });
  const bundled = new Set(trace.bundles.flatMap((bundle) => bundle.channels));
  trace.channels.forEach(({ writer, reader }, index) => {
    if (!bundled.has(index))
      add(processes[writer], processes[reader], { type: "channel", index }, [index]);
  });
  return lines;
}

/** Processes take the even columns, and bundles the odd ones between them. */
function assignColumns(trace, processes, bundles) {
  const neighbours = processes.map(() => []);
  for (const {
    ends: [first, ...others],
  } of trace.routes) {
    for (const other of others) {
      neighbours[first].push(other);
      neighbours[other].push(first);
    }
  }
  let order = 0;
  processes.forEach((root, rootIndex) => {
    if (root.column !== undefined) return;
    root.column = 0;
    const queue = [rootIndex];
    for (const process of queue) {
      processes[process].order = order++;
      for (const next of neighbours[process].sort((a, b) => a - b)) {
        if (processes[next].column !== undefined) continue;
        processes[next].column = processes[process].column + 2;
        queue.push(next);
      }
    }
  });
  trace.bundles.forEach(({ hub, routes }, index) => {
    const { column, order: hubOrder } = processes[hub];
    const ends = routes.flatMap((route) => trace.routes[route].ends);
    const pull = ends.reduce((sum, end) => sum + processes[end].column - column, 0);
    Object.assign(bundles[index], { column: column + (pull < 0 ? -1 : 1), order: hubOrder });
  });
}

const sideOf = (own, other) => (other.column < own.column ? 0 : 1);

/** A box grows with its lines, so that each has its own place on the box's side. */
function makeRoomForEnds(lines) {
  for (const { from, to } of lines) {
    for (const [own, other] of [
      [from, to],
      [to, from],
    ]) {
      own.endCounts ??= [0, 0];
      own.height = Math.max(own.height, ++own.endCounts[sideOf(own, other)] * BOX.port + 8);
    }
  }
}

/** Plain channels pass between two columns of processes side by side, each under its label. */
function passagesFor(lines) {
  const crossing = lines.filter(({ from, to }) => from.column !== to.column);
  const columns = grouped(crossing, ({ from, to }) => (from.column + to.column) / 2);
  return [...columns].map(([column, passing]) => {
    const width = passing.reduce((most, line) => Math.max(most, line.labelWidth), 0);
    return { passing, column, order: -1, width, height: passing.length * GAP.label };
  });
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

/** How far a line between two boxes of one column swings out: clear of the shorter ones' labels. */
function bowOf({ from, to }, labelRoom) {
  const skipped = Math.abs(from.row - to.row) - 1;
  return GAP.bow + (skipped ? labelRoom + 12 + 4 * Math.sqrt(skipped) : 0);
}

function placeBoxes(boxes, lines) {
  const columns = [];
  for (const member of [...boxes].sort((a, b) => a.order - b.order))
    (columns[member.column] ??= []).push(member);
  const gapIn = (members) => (members.length <= 4 ? GAP.roomyRow : GAP.row);
  const heightOf = (members) =>
    members.reduce((sum, member) => sum + member.height + gapIn(members), -gapIn(members));
  const height =
    columns.reduce((most, members) => Math.max(most, heightOf(members)), 0) + 4 * GAP.margin;
  const starting = grouped(lines, ({ from, to }) => Math.min(from.column, to.column));
  const ending = grouped(lines, ({ from, to }) => Math.max(from.column, to.column));

  let x = GAP.margin;
  columns.forEach((members, column) => {
    const width = members.reduce((most, member) => Math.max(most, member.width), 0);
    let y = (height - heightOf(members)) / 2;
    members.forEach((member, row) => {
      Object.assign(member, { x, y, width, row });
      y += member.height + gapIn(members);
    });
    const own = starting.get(column) ?? [];
    const within = own.filter(({ from, to }) => from.column === to.column);
    const room = within.reduce((most, line) => Math.max(most, line.labelWidth), 0);
    let bows = 0;
    for (const line of within) {
      line.bow = bowOf(line, room);
      bows = Math.max(bows, line.bow + room + 4);
    }
    // The more lines fan out, the more room they need to stay apart.
    const onward = Math.max(own.length, ending.get(column + 1)?.length ?? 0);
    const fan = column < columns.length - 1 ? Math.min(GAP.least + 7 * onward, GAP.most) : 0;
    x += width + Math.max(bows, fan) + GAP.margin;
  });
  return { width: x, height };
}

/** A label beside a bow moves to keep clear of the others. Only in a thicket is it left out. */
function placeLabels(lines) {
  const taken = new Set();
  for (const line of [...lines].sort((a, b) => b.stuck - a.stuck)) {
    const {
      via,
      bow,
      ends: [from, to],
    } = line;
    if (via) {
      line.labelAt = { x: via.x + via.width / 2, y: via.y - 5 };
      continue;
    }
    const wanted = Math.round((from.y + to.y) / 2 / LABEL_HEIGHT);
    const skips = Math.abs(line.from.row - line.to.row) > 1;
    const keyOf = (slot) => `${line.from.column} ${skips} ${slot}`;
    const steps = from.y < to.y ? [0, -1, 1, -2, 2] : [0, 1, -1, 2, -2];
    const step = steps.find((offset) => !taken.has(keyOf(wanted + offset)));
    if (step === undefined && !line.stuck) continue;
    const slot = wanted + (step ?? 0);
    taken.add(keyOf(slot));
    line.labelAt = { x: from.x + bow + 2, y: slot * LABEL_HEIGHT + 3, "text-anchor": "start" };
  }
}

/** Spreads the lines' ends along the boxes' sides, in an order that keeps them from crossing. */
function routeLines(lines, passages) {
  for (const { passing, x, y, width, height } of passages) {
    passing.sort((a, b) => a.from.y + a.to.y - b.from.y - b.to.y);
    passing.forEach(
      (line, place) => (line.via = { x, width, y: y + (height * (place + 0.5)) / passing.length }),
    );
  }
  const sides = new Map();
  for (const [number, line] of lines.entries()) {
    line.ends = [
      [line.from, line.to],
      [line.to, line.from],
    ].map(([own, other]) => {
      const side = sideOf(own, other);
      const end = {
        own,
        other,
        number,
        towards: line.via?.y ?? other.y + other.height / 2,
        x: own.x + side * own.width,
        outward: side ? 1 : -1,
      };
      if (!sides.has(own)) sides.set(own, [[], []]);
      sides.get(own)[side].push(end);
      return end;
    });
  }
  for (const ends of [...sides.values()].flat()) {
    // Bows nest: the farther the other end, the farther out on the side this one starts.
    const key = ({ own, other, towards }) =>
      other.column === own.column ? 1e7 / (other.y - own.y) : towards;
    ends.sort((a, b) => key(a) - key(b) || a.number - b.number);
    ends.forEach((end, place) => {
      // A bundle's corners are round.
      const span = end.own.height - (end.own.part.type === "bundle" ? 12 : 0);
      end.y = end.own.y + end.own.height / 2 + span * ((place + 0.5) / ends.length - 0.5);
    });
  }
}
