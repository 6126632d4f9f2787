"use strict";
// Draws a lane's bars: one by one where they fit, and otherwise as each kind's share of each
// pixel's time. Each function takes the frame that timeline.js makes for one drawing.

const PIXELS_PER_CALL = 3;
const NARROWEST_CALL = 1.5;
const NARROWEST_LABEL = 36;
const DOT = 4;
const STRIP = html("canvas"); // carries a crowded lane's pixels to a screen of any density

/** A #rrggbb of the theme, as an opaque pixel of an ImageData. */
function pixelOf(name) {
  const bytes = `${THEME[name]}ff`.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return new Uint32Array(Uint8Array.from(bytes).buffer)[0];
}

/** Returns whether the calls were too many to draw one by one. */
function drawLane(frame, process) {
  const { context, trace, state } = frame;
  const lane = trace.lanes[process];
  const top = frame.top(process);
  const [first, stop] = rowsBetween(trace.calls, process, state.from, state.to);

  if (!state.hidden.has("computing") && lane.state) {
    context.fillStyle = state.filter.calls ? THEME.backdrop : THEME.computing;
    fillSpan(frame, lane.start, lane.end, top, frame.barHeight);
  }
  const crowded = drawBars(frame, trace.calls, process, state.filter.calls);
  drawPolling(frame, lane, first, stop, top);
  if (stop > first && trace.calls.outcome[stop - 1] === OUTCOME.open) {
    drawOpenCall(frame, stop - 1, top);
  }
  for (const call of wideBars(frame, trace.calls, process)) drawCallLabel(frame, call, top);
  drawLaneEnd(frame, lane, top);
  return crowded;
}

/** Draws a lane's rows of a table, and returns whether they were too many to draw one by one. */
function drawBars(frame, table, process, passes) {
  const { context, state } = frame;
  const [first, stop] = rowsBetween(table, process, state.from, state.to);
  const top = frame.top(process);
  if (stop - first > frame.width / PIXELS_PER_CALL) {
    drawShares(frame, table, first, stop, top, passes);
    return true;
  }
  for (let row = first; row < stop; row++) {
    const dimmed = isDimmed(state, table, row, passes);
    context.fillStyle = THEME[dimmed ? "dimmed" : table.kinds[table.kind[row]]];
    fillSpan(frame, table.start[row], table.end[row], top, frame.barHeight);
    const [left, right] = frame.clipped(table.start[row], table.end[row]);
    if (right - left > 4 && table !== frame.trace.pauses) {
      // A hairline keeps two bars of one kind from looking like one.
      context.fillStyle = THEME.paper;
      context.fillRect(right - 0.75, top, 0.75, frame.barHeight);
    }
  }
  return false;
}

/** The rows in view that may have room for a label. */
function* wideBars({ state, scale }, table, process) {
  const { start, length } = table;
  const [first, stop] = rowsBetween(table, process, state.from, state.to);
  const shortest = NARROWEST_LABEL / scale;
  for (let row = first; row < stop;) {
    if (length[row] > shortest) yield row;
    // Of the bars that start within a label's width, only the last can be wide enough.
    row = Math.max(row + 1, firstAbove(start, start[row] + shortest, row, stop) - 1);
  }
}

function fillSpan(frame, from, to, top, height) {
  const [left, right] = frame.clipped(from, to);
  frame.context.fillRect(left, top, Math.max(right - left, NARROWEST_CALL), height);
}

function isDimmed(state, table, row, passes) {
  return passes?.[row] === 0 || state.hidden.has(table.kinds[table.kind[row]]);
}

/** For each kind, and then for the dimmed, the time taken by all such bars before each bar. */
function runningTotals(table, shown, passes) {
  const known = table.runningTotals;
  if (known?.shown === String(shown) && known.passes === passes) return known;
  const { length, kind, kinds } = table;
  const group = kind.map((k, row) => (shown[k] && (!passes || passes[row]) ? k : kinds.length));
  const totals = Array.from({ length: kinds.length + 1 }, (_, own) => {
    const total = new Float64Array(group.length + 1);
    if (!group.includes(own)) return total;
    for (let row = 0; row < group.length; row++) {
      total[row + 1] = total[row] + (group[row] === own ? length[row] || 1 : 0);
    }
    return total;
  });
  return (table.runningTotals = { shown: String(shown), passes, group, totals });
}

/** The part of each pixel's time that each group takes. The cost is by pixel, and not by bar. */
function sharesByPixel(table, first, stop, axis, shown = table.kinds.map(() => 1), passes = null) {
  const { from, scale, width } = axis;
  const { start, end } = table;
  const { group, totals } = runningTotals(table, shown, passes);
  const shares = totals.map(() => new Float32Array(width + 1));
  const before = new Float64Array(totals.length);
  for (let x = 0, next = first; x <= width; x++) {
    const time = from + x / scale;
    next = firstAbove(start, time, next, stop);
    const toCome = next > first ? Math.max(end[next - 1] - time, 0) : 0;
    for (let own = 0; own < totals.length; own++) {
      const spent = totals[own][next] - (toCome > 0 && group[next - 1] === own ? toCome : 0);
      if (x > 0) shares[own][x - 1] = (spent - before[own]) * scale;
      before[own] = spent;
    }
  }
  return shares;
}

function drawShares(frame, table, first, stop, top, passes) {
  const { context, state, width, barHeight } = frame;
  const shown = table.kinds.map((kind) => (state.hidden.has(kind) ? 0 : 1));
  const shares = sharesByPixel(table, first, stop, frame, shown, passes);
  const colours = [...table.kinds, "dimmed"].map(pixelOf);
  const dimmed = table.kinds.length;
  // A brief bar still gets a pixel, and one that was searched for gets enough to be seen.
  const least = state.query.trim() ? Math.floor(barHeight / 3) : 1;
  // Setting pixels is several times quicker than filling a rectangle for each.
  const image = new ImageData(width, barHeight);
  const pixels = new Uint32Array(image.data.buffer);
  for (let x = 0; x < width; x++) {
    for (let kind = 0, low = 0, sum = 0; kind <= dimmed; kind++) {
      if (shares[kind][x] <= 0) continue;
      sum += shares[kind][x];
      const room = barHeight - (kind < dimmed - 1 && shares[kind + 1][x] > 0 ? 1 : 0);
      const wanted = Math.max(Math.round(sum * barHeight), low + (kind === dimmed ? 0 : least));
      for (const high = Math.min(wanted, room); low < high; low++) {
        pixels[(barHeight - 1 - low) * width + x] = colours[kind];
      }
    }
  }
  if (STRIP.width !== width) STRIP.width = width;
  if (STRIP.height !== barHeight) STRIP.height = barHeight;
  STRIP.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(STRIP, 0, top);
}

/** Stripes run on from a poll for as long as it was repeated and found nothing. */
function drawPolling(frame, lane, first, stop, top) {
  const { context, trace } = frame;
  const { start, polled, outcome } = trace.calls;
  let since = first;
  while (since > lane.first && outcome[since - 1] === OUTCOME.nothing) since--;
  context.fillStyle = THEME.selecting;
  const loops = [since, stop].map((call) => firstAbove(trace.pollLoops, call - 1));
  for (const call of trace.pollLoops.slice(...loops)) {
    if (
      polled[call] < DOT / frame.scale ||
      isDimmed(frame.state, trace.calls, call, frame.state.filter.calls)
    )
      continue;
    const [left, right] = frame.clipped(start[call], start[call] + polled[call]);
    for (let x = left; x < right; x += DOT) context.fillRect(x, top, DOT / 2, frame.barHeight);
  }
}

/** Hatching marks what has no end yet. */
function hatch({ context, barHeight }, left, right, top) {
  context.save();
  context.beginPath();
  context.rect(left, top, right - left, barHeight);
  context.clip();
  context.beginPath();
  for (let x = left - barHeight; x < right; x += 9) {
    context.moveTo(x, top + barHeight);
    context.lineTo(x + barHeight, top);
  }
  context.strokeStyle = "rgb(255 255 255 / 55%)";
  context.lineWidth = 3;
  context.stroke();
  context.restore();
}

function drawOpenCall(frame, call, top) {
  const { context, trace, barHeight } = frame;
  const [left, right] = frame.clipped(trace.calls.start[call], trace.calls.end[call]);
  hatch(frame, left, right, top);
  if (
    trace.findings.ending.state === "deadlock" &&
    trace.culprits.includes(trace.processOf(call))
  ) {
    context.strokeStyle = THEME.alarm;
    context.lineWidth = 2;
    context.strokeRect(left, top, right - left, barHeight);
  }
}

function drawCallLabel(frame, call, top) {
  const { trace, state } = frame;
  if (isDimmed(state, trace.calls, call, state.filter.calls)) return;
  const site = trace.siteOf(call);
  const blocked = trace.blockedCalls.get(call);
  const choices = [site.label, site.call];
  if (blocked?.peers.length) choices.unshift(`${site.label}: waits for ${trace.peersOf(blocked)}`);
  const ink = ["writing", "meeting"].includes(site.kind) ? ON_BARS.light : ON_BARS.dark;
  drawLabel(frame, trace.calls, call, top, choices, blocked ? null : ink);
}

/** Writes the first of the choices that fits in a bar. With no `ink`, it is written on a plate. */
function drawLabel(frame, { start, end }, row, top, choices, ink) {
  const { context, barHeight } = frame;
  const [left, right] = frame.clipped(start[row], end[row]);
  const x = Math.max(left, 0) + 6;
  const limit = Math.min(right, labelLimit(frame, top));
  const text = choices.find((choice) => x + context.measureText(choice).width + 4 < limit);
  if (!text || barHeight < 12) return;
  const middle = top + barHeight / 2;
  if (!ink) {
    context.fillStyle = THEME.paper;
    context.fillRect(x - 3, middle - 7, context.measureText(text).width + 6, 14);
  }
  context.fillStyle = ink ?? THEME.ink;
  context.fillText(text, x, middle + 0.5);
}

function drawLaneEnd(frame, lane, top) {
  const text = { finished: "finished", unrecorded: "not recorded" }[lane.state];
  const x = Math.max(frame.x(lane.end), 0) + 8;
  if (!text || x + frame.context.measureText(text).width > labelLimit(frame, top)) return;
  frame.context.fillStyle = THEME.soft;
  frame.context.fillText(text, x, top + frame.barHeight / 2 + 0.5);
}
