"use strict";
// Draws what lies over the lanes: messages, the critical path, notes, waits and the selection.

const MOST_ARROWS = 800;
const FEW_ARROWS = 120;
const MOST_ROUNDS = 120;
const MOST_CROSSINGS = 60;
const MOST_WAIT_ARROWS = 40;

/** The ends of an arrow between the facing edges of two lanes' bars. */
function between(frame, source, sent, target, arrived) {
  const down = frame.top(target) > frame.top(source);
  return {
    x1: frame.x(sent),
    y1: frame.top(source) + (down ? frame.barHeight : 0),
    x2: frame.x(arrived),
    y2: frame.top(target) + (down ? 0 : frame.barHeight),
  };
}

/** Canvases misdraw coordinates in the millions, which a deep zoom would give. */
function cutToView(frame, { x1, y1, x2, y2 }) {
  const [left, right] = [x1, x2].map((x) => clamp(x, -100, frame.width + 100));
  if (left === x1 && right === x2) return { x1, y1, x2, y2 };
  const yAt = (x) => y1 + ((y2 - y1) * (x - x1)) / (x2 - x1 || 1);
  return { x1: left, y1: yAt(left), x2: right, y2: yAt(right) };
}

function drawArrows(frame, arrows, colour, lineWidth, head) {
  const { context } = frame;
  context.strokeStyle = context.fillStyle = colour;
  context.lineWidth = lineWidth;
  for (const arrow of arrows) {
    const { x1, y1, x2, y2 } = cutToView(frame, arrow);
    const length = Math.hypot(x2 - x1, y2 - y1) || 1;
    const dx = (head * (x2 - x1)) / length;
    const dy = (head * (y2 - y1)) / length;
    context.beginPath();
    context.moveTo(x1, y1);
    context.lineTo(x2 - dx, y2 - dy);
    context.stroke();
    context.beginPath();
    context.moveTo(x2, y2);
    context.lineTo(x2 - dx - 0.45 * dy, y2 - dy + 0.45 * dx);
    context.lineTo(x2 - dx + 0.45 * dy, y2 - dy - 0.45 * dx);
    context.fill();
  }
}

function arrowOf(frame, message) {
  const { trace } = frame;
  const [write, read] = [trace.messages.write[message], trace.messages.read[message]];
  const [writer, reader] = [trace.processOf(write), trace.processOf(read)];
  const ends = between(frame, writer, trace.calls.start[write], reader, trace.calls.end[read]);
  return { ...ends, message };
}

function messagesInView({ trace, state, inView }) {
  const { start, end } = trace.calls;
  const { write, read, route } = trace.messages;
  const { from, to, filter } = state;
  const passes = filter.calls;
  // A hub's arrows to all the lanes that are scrolled away would bury those in view.
  const shown = trace.routes.map(
    ({ outerEnds }, r) => (!filter.routes || filter.routes.has(r)) && outerEnds.some(inView),
  );
  const found = (trace.scratch ??= new Int32Array(write.length));
  let count = 0;
  for (let m = 0; m < write.length; m++) {
    const w = write[m];
    const r = read[m];
    if (w === NONE || r === NONE || !shown[route[m]]) continue;
    // An arrow with neither end in view would be a level line that says nothing.
    if ((start[w] < from || start[w] > to) && (end[r] < from || end[r] > to)) continue;
    if (passes === null || passes[w] || passes[r]) found[count++] = m;
  }
  return found.subarray(0, count);
}

/** Returns the arrows drawn, and how many messages are in view. */
function drawMessages(frame) {
  const inView = messagesInView(frame);
  let chosen = inView;
  if (inView.length > MOST_ARROWS) {
    // Choosing by a hash of its number keeps an arrow in place while the view moves.
    const limit = (2 ** 32 * FEW_ARROWS) / inView.length;
    chosen = [];
    for (let i = 0; i < inView.length; i++) {
      if (Math.imul(inView[i] + 1, 0x9e3779b1) >>> 0 < limit) chosen.push(inView[i]);
    }
  }
  const arrows = Array.from(chosen, (message) => arrowOf(frame, message));
  const faint = inView.length > FEW_ARROWS;
  drawArrows(frame, arrows, faded("ink", faint ? 0.28 : 0.62), 1, faint ? 4 : 6);
  return { arrows, total: inView.length };
}

/** Joins the members of each call of a team by one line, through the moments at which they return. */
function drawRounds(frame, processes) {
  const { context, trace, state } = frame;
  const { round, end } = trace.calls;
  const rounds = new Map();
  for (const process of processes) {
    const [first, stop] = rowsBetween(trace.calls, process, state.from, state.to);
    if (stop - first > MOST_ROUNDS) return;
    for (let call = first; call < stop; call++) {
      if (round[call] === NONE || trace.calls.outcome[call] === OUTCOME.open) continue;
      if (isDimmed(state, trace.calls, call, state.filter.calls)) continue;
      if (!rounds.has(round[call])) rounds.set(round[call], []);
      const [x] = frame.clipped(end[call]);
      rounds.get(round[call]).push({ x, y: frame.top(process) + frame.barHeight / 2 });
    }
  }
  context.strokeStyle = faded("ink", 0.7);
  context.lineWidth = 1;
  for (const points of rounds.values()) {
    context.beginPath();
    for (const { x, y } of points) context.lineTo(x, y);
    context.stroke();
    for (const point of points) drawDisc(context, point, 2.2, THEME.ink);
  }
}

/** Add to each pixel of a row the part of it that a span of time covers; never quite nothing. */
function addSpan(row, start, end, { from, scale, width }) {
  const left = Math.max((start - from) * scale, 0);
  const right = Math.min((end - from) * scale, width);
  const pixel = left | 0;
  const last = right | 0;
  if (last <= pixel) {
    row[pixel] += right - left + 1e-9;
  } else {
    row[pixel] += pixel + 1 - left;
    row.fill(1, pixel + 1, last);
    row[last] += right - last;
  }
}

/** Where the path changes lanes within a pixel, the line's strength is the lane's share of it. */
function drawCriticalPath(frame) {
  const { context, trace, state, width } = frame;
  const { process, start, end } = trace.path;
  const first = Math.max(firstAbove(end, state.from) - 1, 0);
  const stop = Math.min(firstAbove(start, state.to) + 1, start.length);
  const shares = [];
  for (let stay = first; stay < stop; stay++) {
    if (end[stay] < state.from || start[stay] > state.to) continue;
    addSpan((shares[process[stay]] ??= new Float32Array(width + 1)), start[stay], end[stay], frame);
  }
  context.fillStyle = THEME.ink;
  shares.forEach((row, owner) => {
    if (!frame.shows(owner)) return;
    const strengthAt = (x) => Math.min(Math.ceil(row[x] * 5) / 5, 1);
    for (let left = 0, right = 1; left < width; left = right++) {
      while (right < width && strengthAt(right) === strengthAt(left)) right++;
      context.globalAlpha = strengthAt(left);
      context.fillRect(left, frame.top(owner) + frame.barHeight - 1, right - left, 3);
    }
  });
  context.globalAlpha = 1;
  if (stop - first > MOST_CROSSINGS) return;
  const crossings = [];
  for (let stay = first + 1; stay < stop; stay++) {
    if (frame.shows(process[stay - 1]) && frame.shows(process[stay])) {
      crossings.push(between(frame, process[stay - 1], end[stay - 1], process[stay], start[stay]));
    }
  }
  drawArrows(frame, crossings, THEME.ink, 1.8, 7);
}

/** Returns where the marks are, for the pointer. */
function drawRemarks(frame) {
  const { context, trace, state } = frame;
  const marks = [];
  const lastAt = new Map();
  const place = (type, index, { process, time }) => {
    const x = frame.x(time);
    if (!frame.shows(process) || x < -8 || x > frame.width + 8) return null;
    if (type === "note" && x - lastAt.get(process) < 4) return null;
    lastAt.set(process, x);
    const y = frame.top(process) + (type === "note" ? 2 : frame.barHeight / 2);
    marks.push({ x, y, item: { type, index } });
    return marks.at(-1);
  };
  context.lineWidth = 1;
  context.strokeStyle = ON_BARS.dark;
  context.fillStyle = THEME.note;
  for (const index of state.hidden.has("notes") ? [] : state.filter.notes) {
    const mark = place("note", index, trace.notes[index]);
    if (!mark) continue;
    context.beginPath();
    for (const [dx, dy] of [
      [0, -5],
      [5, 0],
      [0, 5],
      [-5, 0],
    ])
      context.lineTo(mark.x + dx, mark.y + dy);
    context.closePath();
    context.fill();
    context.stroke();
  }
  trace.failures.forEach((failure, index) => {
    const mark = place("failure", index, failure);
    if (mark) drawCross(context, mark, 9);
  });
  return marks;
}

function drawDisc(context, { x, y }, radius, colour) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

function drawCross(context, { x, y }, radius) {
  drawDisc(context, { x, y }, radius + 1, THEME.paper);
  drawDisc(context, { x, y }, radius, THEME.failed);
  const arm = 0.4 * radius;
  context.strokeStyle = ON_BARS.light;
  context.lineWidth = radius / 4;
  context.beginPath();
  for (const side of [-arm, arm]) {
    context.moveTo(x - side, y - arm);
    context.lineTo(x + side, y + arm);
  }
  context.stroke();
}

/** Returns an arrow from each call that never returned to each process that it waits for. */
function waitArrows(frame) {
  const { trace } = frame;
  const waits = trace.blocked
    .filter(({ call, process }) => call !== null && frame.shows(process))
    .flatMap((entry) => entry.peers.filter(frame.shows).map((peer) => ({ ...entry, peer })))
    .slice(0, MOST_WAIT_ARROWS);
  const right = Math.min(frame.x(trace.duration), frame.width);
  const gap = Math.min(22, frame.width / 6 / waits.length);
  return waits
    .map((wait, place) => ({ ...wait, x: right - gap * (waits.length - place) }))
    .filter(({ call, x }) => x >= Math.max(frame.x(trace.calls.start[call]), 0));
}

/** The right edge of the room for labels on a lane, which ends where a wait's arrow crosses it. */
function labelLimit(frame, top) {
  const crossing = (frame.waitArrows ?? []).filter(
    ({ process, peer }) => (frame.top(process) - top) * (frame.top(peer) - top) <= 0,
  );
  return Math.min(frame.width, ...crossing.map(({ x }) => x - 6));
}

function drawWaits(frame) {
  const { context, trace, barHeight } = frame;
  frame.waitArrows.forEach(({ process, peer, x }) => {
    const [y1, y2] = [process, peer].map((lane) => frame.top(lane) + barHeight / 2);
    const arrow = { x1: x, y1, x2: x, y2 };
    const cycle = trace.cycles.find((members) => members.includes(peer));
    const toBlame = cycle ? cycle.includes(process) : trace.culprits.includes(peer);
    const colour = toBlame ? THEME.alarm : THEME.soft;
    drawArrows(frame, [{ ...arrow, y2: y2 + 3 * Math.sign(y2 - y1) }], THEME.paper, 5, 14);
    drawArrows(frame, [arrow], colour, 2, 9);
    context.beginPath();
    context.arc(x, y1, 3.5, 0, 2 * Math.PI);
    context.fill();
  });
}

function drawSelection(frame, messages, partners) {
  const { context, trace, state } = frame;
  const extent = state.selection && trace.extentOf(state.selection);
  if (!extent || !frame.shows(extent.process)) return;
  const arrows = messages
    .filter((m) => trace.messages.write[m] !== NONE && trace.messages.read[m] !== NONE)
    .map((m) => arrowOf(frame, m))
    .filter(({ y1, y2 }) => Number.isFinite(y1 + y2));
  drawArrows(frame, arrows, THEME.paper, 4, 8);
  drawArrows(frame, arrows, THEME.accent, 2, 8);
  context.strokeStyle = THEME.accent;
  for (const partner of partners) outline(frame, trace.extentOf(partner), 2);
  context.strokeStyle = THEME.ink;
  outline(frame, extent, state.selection.type === "failure" ? 12 : 2);
}

function outline(frame, { process, from, to }, pad) {
  const [left, right] = frame.clipped(from, to);
  frame.context.lineWidth = 2;
  frame.context.strokeRect(
    left - pad,
    frame.top(process) - 2,
    right - left + 2 * pad,
    frame.barHeight + 4,
  );
}
