"use strict";
// Draws a lane's calls: one by one where they fit, and otherwise as each kind's share of each
// pixel's time. Each function takes the frame that timeline.js makes for one drawing.

const PIXELS_PER_CALL = 3;
const NARROWEST_CALL = 1.5;
const NARROWEST_LABEL = 36;
const DOT = 4;
const DIMMED = KINDS.length;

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

  const { length, outcome } = trace.calls;
  if (stop > first && outcome[stop - 1] === OUTCOME.open) drawOpenCall(frame, stop - 1, top);
  const shortest = NARROWEST_LABEL / frame.scale;
  for (let call = first; call < stop; call++) {
    if (length[call] > shortest) drawCallLabel(frame, call, top);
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

/** For each kind, and then for dimmed calls, the part of each pixel's time that it takes. */
function sharesByPixel(trace, first, stop, axis, shown = [1, 1, 1], passes = null) {
  const { start, end, kind } = trace.calls;
  const shares = Array.from({ length: DIMMED + 1 }, () => new Float32Array(axis.width + 1));
  for (let call = first; call < stop; call++) {
    const lit = shown[kind[call]] && (passes === null || passes[call]);
    addSpan(shares[lit ? kind[call] : DIMMED], start[call], end[call], axis);
  }
  return shares;
}

function drawShares(frame, first, stop, top) {
  const { context, trace, state, width, barHeight } = frame;
  const shown = KINDS.map((kind) => (state.hidden.has(kind) ? 0 : 1));
  const shares = sharesByPixel(trace, first, stop, frame, shown, state.filter.calls);
  // A brief call still gets a pixel, and one that was searched for gets enough to be seen.
  const least = state.query.trim() ? Math.floor(barHeight / KINDS.length) : 1;
  const used = new Uint8Array(width + 1);
  const sum = new Float32Array(width + 1);
  shares.forEach((row, kind) => {
    context.fillStyle = THEME[KINDS[kind] ?? "dimmed"];
    let run = { left: 0, low: 0, high: 0 };
    for (let x = 0; x <= width; x++) {
      const low = used[x];
      let high = low;
      if (x < width && row[x] > 0) {
        sum[x] += row[x];
        const room = barHeight - (kind < DIMMED - 1 && shares[kind + 1][x] > 0 ? 1 : 0);
        high = Math.min(
          Math.max(Math.round(sum[x] * barHeight), low + (kind === DIMMED ? 0 : least)),
          room,
        );
        used[x] = high;
      }
      if (low === run.low && high === run.high && x < width) continue;
      if (run.high > run.low)
        context.fillRect(run.left, top + barHeight - run.high, x - run.left, run.high - run.low);
      run = { left: x, low, high };
    }
  });
}

/** Stripes run on from a poll for as long as it was repeated and found nothing. */
function drawPolling(frame, lane, first, stop, top) {
  const { context, trace } = frame;
  const { start, polled, outcome } = trace.calls;
  let call = first;
  while (call > lane.first && outcome[call - 1] === OUTCOME.nothing) call--;
  context.fillStyle = THEME.selecting;
  for (const shortest = DOT / frame.scale; call < stop; call++) {
    if (polled[call] < shortest || isDimmed(frame, call)) continue;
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
