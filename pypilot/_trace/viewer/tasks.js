"use strict";
// Draws a lane's attempts at tasks, and marks those that did not simply succeed.

const MARK_RADIUS = 6;

/** Returns whether the attempts were too many to draw one by one. */
function drawTaskLane(frame, process) {
  const { context, trace, state } = frame;
  const { attempts, pauses } = trace;
  const lane = trace.lanes[process];
  const top = frame.top(process);
  const handsOut = pauses.bounds[process + 1] > pauses.bounds[process];
  context.fillStyle = handsOut ? THEME.edge : THEME.backdrop;
  fillSpan(frame, lane.start, lane.end, top, frame.barHeight);
  drawBars(frame, pauses, process, null);
  for (const row of wideBars(frame, pauses, process)) {
    drawLabel(frame, pauses, row, top, ["waiting for tasks", "waiting"], THEME.soft);
  }

  const crowded = drawBars(frame, attempts, process, state.filter.attempts);
  for (const row of wideBars(frame, attempts, process)) {
    if (isDimmed(state, attempts, row, state.filter.attempts)) continue;
    const { name, label, call, error, outcome, state: kind } = trace.attempt(row);
    const choices = [label, call, name];
    if (error) choices.unshift(`${call}: ${error}`);
    if (!outcome) hatch(frame, ...frame.clipped(attempts.start[row], attempts.end[row]), top);
    const ink = kind === "failed" ? ON_BARS.light : ON_BARS.dark;
    drawLabel(frame, attempts, row, top, choices, outcome ? ink : null);
  }
  return crowded;
}

/** Returns where the marks are, for the pointer. However brief a failure was, it gets one. */
function drawTaskMarks(frame, process) {
  const { trace, state } = frame;
  const { attempts } = trace;
  const [first, stop] = rowsBetween(attempts, process, state.from, state.to);
  const marks = [];
  for (const kind of ["reused", "retried", "failed"]) {
    const own = attempts.kind.subarray(0, stop);
    const wanted = TASK_STATES.indexOf(kind);
    let last = -Infinity;
    for (let index = first - 1; (index = own.indexOf(wanted, index + 1)) !== NONE;) {
      const x = frame.x(attempts.end[index]);
      if (x - last < MARK_RADIUS || isDimmed(state, attempts, index, state.filter.attempts))
        continue;
      last = x;
      marks.push({ x, y: frame.top(process) + 2, item: { type: "attempt", index } });
      TASK_MARKS[kind](frame.context, marks.at(-1));
    }
  }
  return marks;
}

const TASK_MARKS = {
  failed: (context, mark) => drawCross(context, mark, MARK_RADIUS),
  reused(context, mark) {
    drawDisc(context, mark, MARK_RADIUS, THEME.reused);
    drawDisc(context, mark, MARK_RADIUS / 2, THEME.paper);
  },
  retried(context, { x, y }) {
    drawDisc(context, { x, y }, MARK_RADIUS + 1, THEME.paper);
    drawDisc(context, { x, y }, MARK_RADIUS, THEME.retried);
    context.strokeStyle = ON_BARS.dark;
    context.lineWidth = 1.3;
    context.beginPath();
    context.arc(x, y, 3.2, 0.3, -0.6);
    context.moveTo(x + 3.2, y - 4);
    context.lineTo(x + 3.2, y - 1.2);
    context.lineTo(x + 0.5, y - 1.2);
    context.stroke();
  },
};
