"use strict";
// Draws a lane's calls: one by one where they fit, and otherwise as each kind's share of each
// pixel's time. Each function takes the frame that timeline.js makes for one drawing.

const PIXELS_PER_CALL = 3;
const NARROWEST_CALL = 1.5;
const NARROWEST_LABEL = 36;
const DOT = 4;
const DIMMED = KINDS.length;
const STRIP = html("canvas"); // carries a crowded lane's pixels to a screen of any density
// Each group's #rrggbb, as an opaque pixel of an ImageData.
const PIXELS = [...KINDS, "dimmed"].map((name) => {
  const bytes = `${THEME[name]}ff`.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return new Uint32Array(Uint8Array.from(bytes).buffer)[0];
});

/** Returns whether the calls were too many to draw one by one. */
function drawLane(frame, process) {
  const { context, trace, state } = frame;
  const lane = trace.lanes[process];
  const top = frame.top(process);
  const [first, stop] = trace.callsBetween(process, state.from, state.to);

  if (!state.hidden.has("computing")) {
    context.fillStyle = state.filter.calls ? THEME.desk : THEME.computing;
    fillSpan(frame, lane.start, lane.end, top, frame.barHeight);
  }
  const crowded = stop - first > frame.width / PIXELS_PER_CALL;
  if (crowded) drawShares(frame, first, stop, top);
  else for (let call = first; call < stop; call++) drawCall(frame, call, top);
  drawPolling(frame, lane, first, stop, top);

  const { start, length, outcome } = trace.calls;
  if (stop > first && outcome[stop - 1] === OUTCOME.open) drawOpenCall(frame, stop - 1, top);
  const shortest = NARROWEST_LABEL / frame.scale;
  for (let call = first; call < stop; ) {
    if (length[call] > shortest) drawCallLabel(frame, call, top);
    // Of the calls that start within a label's width, only the last can be wide enough.
    call = Math.max(call + 1, firstAbove(start, start[call] + shortest, call, stop) - 1);
  }
  drawLaneEnd(frame, lane, top);
  return crowded;
}

function fillSpan(frame, from, to, top, height) {
  const [left, right] = frame.clipped(from, to);
  frame.context.fillRect(left, top, Math.max(right - left, NARROWEST_CALL), height);
}

function isDimmed({ state, trace }, call) {
  return state.filter.calls?.[call] === 0 || state.hidden.has(KINDS[trace.calls.kind[call]]);
}

function drawCall(frame, call, top) {
  const { context, trace } = frame;
  const { start, end, kind } = trace.calls;
  context.fillStyle = THEME[isDimmed(frame, call) ? "dimmed" : KINDS[kind[call]]];
  fillSpan(frame, start[call], end[call], top, frame.barHeight);
  const [left, right] = frame.clipped(start[call], end[call]);
  if (right - left > 4) {
    // A hairline keeps two calls of one kind from looking like one.
    context.fillStyle = THEME.paper;
    context.fillRect(right - 0.75, top, 0.75, frame.barHeight);
  }
}

/** For each kind, and then for dimmed calls, the time taken by all such calls before each call. */
function runningTotals(trace, shown, passes) {
  const known = trace.runningTotals;
  if (known?.shown === String(shown) && known.passes === passes) return known;
  const { length, kind } = trace.calls;
  const group = kind.map((k, call) => (shown[k] && (!passes || passes[call]) ? k : DIMMED));
  const totals = Array.from({ length: DIMMED + 1 }, (_, own) => {
    const total = new Float64Array(trace.count + 1);
    for (let call = 0; call < group.length; call++) {
      total[call + 1] = total[call] + (group[call] === own ? length[call] || 1 : 0);
    }
    return total;
  });
  return (trace.runningTotals = { shown: String(shown), passes, group, totals });
}

/** The part of each pixel's time that each group takes. The cost is by pixel, and not by call. */
function sharesByPixel(trace, first, stop, axis, shown = [1, 1, 1], passes = null) {
  const { from, scale, width } = axis;
  const { start, end } = trace.calls;
  const { group, totals } = runningTotals(trace, shown, passes);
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

function drawShares(frame, first, stop, top) {
  const { context, trace, state, width, barHeight } = frame;
  const shown = KINDS.map((kind) => (state.hidden.has(kind) ? 0 : 1));
  const shares = sharesByPixel(trace, first, stop, frame, shown, state.filter.calls);
  // A brief call still gets a pixel, and one that was searched for gets enough to be seen.
  const least = state.query.trim() ? Math.floor(barHeight / KINDS.length) : 1;
  // Setting pixels is several times quicker than filling a rectangle for each.
  const image = new ImageData(width, barHeight);
  const pixels = new Uint32Array(image.data.buffer);
  for (let x = 0; x < width; x++) {
    for (let kind = 0, low = 0, sum = 0; kind <= DIMMED; kind++) {
      if (shares[kind][x] <= 0) continue;
      sum += shares[kind][x];
      const room = barHeight - (kind < DIMMED - 1 && shares[kind + 1][x] > 0 ? 1 : 0);
      const wanted = Math.max(Math.round(sum * barHeight), low + (kind === DIMMED ? 0 : least));
      for (const high = Math.min(wanted, room); low < high; low++) {
        pixels[(barHeight - 1 - low) * width + x] = PIXELS[kind];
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
    if (polled[call] < DOT / frame.scale || isDimmed(frame, call)) continue;
    const [left, right] = frame.clipped(start[call], start[call] + polled[call]);
    for (let x = left; x < right; x += DOT) context.fillRect(x, top, DOT / 2, frame.barHeight);
  }
}

function drawOpenCall(frame, call, top) {
  const { context, trace, barHeight } = frame;
  const [left, right] = frame.clipped(trace.calls.start[call], trace.calls.end[call]);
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
  const { context, trace, barHeight } = frame;
  if (isDimmed(frame, call) || barHeight < 12) return;
  const [left, right] = frame.clipped(trace.calls.start[call], trace.calls.end[call]);
  const site = trace.siteOf(call);
  const blocked = trace.blockedCalls.get(call);
  const choices = [site.label, site.call];
  if (blocked) choices.unshift(`${site.label}: waits for ${trace.peersOf(blocked)}`);
  const x = Math.max(left, 0) + 6;
  const text = choices.find(
    (choice) => x + context.measureText(choice).width + 4 < Math.min(right, frame.width),
  );
  if (!text) return;
  const middle = top + barHeight / 2;
  if (blocked) {
    context.fillStyle = THEME.paper;
    context.fillRect(x - 3, middle - 7, context.measureText(text).width + 6, 14);
  }
  context.fillStyle = site.kind === "writing" && !blocked ? THEME.paper : THEME.ink;
  context.fillText(text, x, middle + 0.5);
}

function drawLaneEnd(frame, lane, top) {
  const text = { finished: "finished", unrecorded: "not recorded" }[lane.state];
  const x = Math.max(frame.x(lane.end), 0) + 8;
  if (!text || x + frame.context.measureText(text).width > frame.width) return;
  frame.context.fillStyle = THEME.soft;
  frame.context.fillText(text, x, top + frame.barHeight / 2 + 0.5);
}
