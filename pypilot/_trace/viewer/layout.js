"use strict";
// Places the diagram's boxes and routes its lines. Processes stand in columns by their distance
// from MAIN. A bundle is a box beside its hub, through which its channels run.

const BOX = { height: 26, lineHeight: 13, letter: 7, mostLetters: 22 };
const GAP = { row: 8, roomyRow: 34, column: 44, fan: 110, margin: 12, bow: 30, label: 18 };
const MOST_LABELLED_LINES = 8;

/** Each of `groups` is a list of processes that share one box. */
function layOutDiagram(trace, groups) {
  const processes = trace.names.map((name, index) => {
    const blocked = trace.blocked.find((entry) => entry.process === index);
    const { state } = trace.lanes[index];
    const ended =
      trace.culprits.includes(index) && ["failed", "finished"].includes(state) ? state : "";
    return box(
      { type: "process", index },
      name,
      blocked ? `waits for ${trace.peersOf(blocked, 1)}` : ended,
    );
  });
  for (const group of groups) {
    const name = `${group.length} more like these`;
    const shared = box({ type: "folded", name }, name, "");
    for (const process of group) processes[process] = shared;
  }
  const bundles = trace.bundles.map(({ name, kind }, index) =>
    box({ type: "bundle", index }, name, kind),
  );
  const lines = mergeFoldedLines(linesOf(trace, processes, bundles));
  const plain = lines.filter((line) => !line.bundle);
  if (plain.length <= MOST_LABELLED_LINES) {
    for (const line of plain) {
      const folded = line.part.type === "folded";
      line.label = folded
        ? counted(line.channels.length, "channel")
        : shortened(trace.nameOf(line.part), BOX.mostLetters);
    }
  }
  assignColumns(trace, processes, bundles);
  const boxes = [...new Set(processes), ...bundles];
  const passages = passagesFor(plain, bundles);
  const size = placeBoxes([...passages, ...boxes], lines);
  routeLines(lines, passages);
  return { boxes, lines, ...size };
}

function box(part, name, remark) {
  const title = shortened(name, BOX.mostLetters);
  const subtitle = shortened(remark, BOX.mostLetters + 6);
  const width = Math.max(title.length * BOX.letter, subtitle.length * 0.8 * BOX.letter, 30) + 18;
  return { part, title, subtitle, width, height: BOX.height + (subtitle ? BOX.lineHeight - 3 : 0) };
}

function linesOf(trace, processes, bundles) {
  const lines = [];
  const bundled = new Set();
  const add = (from, to, part, channels, bundle) =>
    lines.push({ from, to, part, channels, bundle });
  trace.bundles.forEach((bundle, index) => {
    const inward = !["broadcaster", "scatterer"].includes(bundle.kind);
    const [hub, middle] = [processes[bundle.hub], bundles[index]];
    add(inward ? middle : hub, inward ? hub : middle, middle.part, bundle.channels, bundle);
    for (const channel of bundle.channels) {
      const { writer, reader } = trace.channels[channel];
      const ends = inward ? [processes[writer], middle] : [middle, processes[reader]];
      add(...ends, { type: "channel", index: channel }, [channel], bundle);
      bundled.add(channel);
    }
  });
  trace.channels.forEach(({ writer, reader }, index) => {
    if (!bundled.has(index))
      add(processes[writer], processes[reader], { type: "channel", index }, [index]);
  });
  return lines;
}

/** Processes take the even columns, and bundles the odd ones between them. */
function assignColumns(trace, processes, bundles) {
  const neighbours = processes.map(() => []);
  for (const { writer, reader } of trace.channels) {
    neighbours[writer].push(reader);
    neighbours[reader].push(writer);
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
  trace.bundles.forEach(({ hub, channels }, index) => {
    const { column, order: hubOrder } = processes[hub];
    const pull = channels.reduce((sum, channel) => {
      const { writer, reader } = trace.channels[channel];
      return sum + processes[writer === hub ? reader : writer].column - column;
    }, 0);
    Object.assign(bundles[index], { column: column + (pull < 0 ? -1 : 1), order: hubOrder });
  });
}

/** Plain channels that cross a column of bundles get an empty box there to pass through. */
function passagesFor(lines, bundles) {
  return [...new Set(bundles.map(({ column }) => column))].flatMap((column) => {
    const passing = lines.filter(({ from, to }) => from.column + to.column === 2 * column);
    if (!passing.length) return [];
    const width = passing.reduce((most, line) => Math.max(most, labelWidth(line)), 0);
    const height = passing[0].label ? passing.length * GAP.label : Math.min(passing.length * 5, 80);
    return { passing, column, order: -1, width, height };
  });
}

const labelWidth = (line) => (line.label?.length ?? 0) * 0.8 * BOX.letter;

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
  const labelRoom = (wanted) =>
    lines.filter(wanted).reduce((most, line) => Math.max(most, labelWidth(line)), 0);

  let x = GAP.margin;
  columns.forEach((members, column) => {
    const width = members.reduce((most, member) => Math.max(most, member.width), 0);
    let y = (height - heightOf(members)) / 2;
    members.forEach((member, row) => {
      Object.assign(member, { x, y, width, row });
      y += member.height + gapIn(members);
    });
    const within = ({ from, to }) => from.column === column && to.column === column;
    const onward = ({ from, to }) =>
      Math.min(from.column, to.column) === column && from.column !== to.column;
    const room = labelRoom(within);
    let bows = 0;
    for (const line of lines.filter(within)) {
      line.bow = bowOf(line, room);
      bows = Math.max(bows, line.bow + room + 4);
    }
    const fans = column % 2 === 1 && members.length > 1;
    const straight = fans ? GAP.fan : GAP.column + (columns[column + 1] ? 0 : labelRoom(onward));
    x += width + Math.max(bows, column < columns.length - 1 ? straight : 0) + GAP.margin;
  });
  return { width: x, height };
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
      const side = other.column < own.column ? 0 : 1;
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
      const spread = end.own.part.type === "bundle" ? 0 : (place + 0.5) / ends.length - 0.5;
      end.y = end.own.y + end.own.height * (0.5 + spread);
    });
  }
}
