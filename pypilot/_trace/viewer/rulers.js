"use strict";
// The two strips above the lanes: the whole run with the part in view, and the time axis.

const TICK_SPACING = 110;

function ticksOf(state, width) {
  const rough = (state.span * TICK_SPACING) / width;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
  const times = [];
  for (let n = Math.max(0, Math.ceil(state.from / step)); n * step <= state.to; n++)
    times.push(n * step);
  return { step, times };
}

function drawAxis(canvas, frame, { step, times }) {
  const context = freshContext(canvas);
  for (const time of times) {
    const x = Math.round(frame.x(time));
    const text = time === 0 ? "0" : formatMoment(time, step, frame.state.to);
    context.fillStyle = THEME.rule;
    context.fillRect(x, 6, 1, canvas.clientHeight);
    context.fillStyle = THEME.soft;
    if (x + 4 + context.measureText(text).width < frame.width) context.fillText(text, x + 4, 13);
  }
}

class Overview {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    this.canvas = byId("overview");
    this.canvas.title = "The height shows how many are busy. Drag to move the view.";
    this.busy = new Float32Array(0);
    const follow = (event) => {
      if (!(event.buttons & 1)) return;
      this.canvas.setPointerCapture(event.pointerId);
      const { from, to } = state.limits;
      state.pan(
        from +
          ((to - from) * event.offsetX) / this.canvas.clientWidth -
          (state.from + state.to) / 2,
      );
    };
    this.canvas.addEventListener("pointerdown", follow);
    this.canvas.addEventListener(
      "pointermove",
      (event) => this.canvas.hasPointerCapture(event.pointerId) && follow(event),
    );
  }

  /** For each pixel, the part of all processes that is computing, or of all workers that has a task. */
  measure(axis) {
    const { lanes, hasTasks, workers, calls, attempts } = this.trace;
    const table = hasTasks ? attempts : calls;
    const chosen = hasTasks ? [...new Set(workers)] : [...lanes.keys()];
    const busy = new Float32Array(axis.width);
    for (const process of chosen) {
      const lane = lanes[process];
      const shares = sharesByPixel(table, table.bounds[process], table.bounds[process + 1], axis);
      const [left, right] = [lane.start, lane.end].map((time) => (time - axis.from) * axis.scale);
      for (let x = Math.floor(left); x < right; x++) {
        const alive = Math.min(x + 1, right) - Math.max(x, left);
        const filled = shares.reduce((sum, share) => sum + share[x], 0);
        busy[x] += (hasTasks ? filled : alive - filled) / chosen.length;
      }
    }
    return busy;
  }

  draw() {
    const { state, canvas } = this;
    const context = freshContext(canvas);
    const { clientWidth: width, clientHeight: height } = canvas;
    const { from, to } = state.limits;
    const scale = width / (to - from);
    if (this.busy.length !== width) this.busy = this.measure({ from, scale, width });
    context.fillStyle = THEME.backdrop;
    context.fillRect(0, 0, width, height);
    context.fillStyle = faded("soft", 0.5);
    this.busy.forEach((part, x) => context.fillRect(x, height, 1, -part * (height - 3)));
    if (state.span > 0.999 * (to - from)) return;
    const box = [(state.from - from) * scale, 1, Math.max(state.span * scale, 2), height - 2];
    context.fillStyle = faded("accent", 0.15);
    context.fillRect(...box);
    context.strokeStyle = THEME.accent;
    context.lineWidth = 1.5;
    context.strokeRect(...box);
  }
}
