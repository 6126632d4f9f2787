"use strict";
// Lays the lanes out, draws them when the state changes, and finds what is under the pointer.

const LANE_HEIGHT = { least: 19, most: 46 };
const SHARE_OF_WINDOW = 0.4;

class Timeline {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    this.canvas = byId("canvas");
    this.scroller = byId("lanes");
    this.overview = new Overview(trace, state);
    this.arrows = [];
    this.marks = [];
    this.selectedMessages = [];
    this.band = null; // the pixels being dragged over for a zoom
    this.pending = false;

    state.on("filter", () => this.layOut());
    state.on("view", () => this.redraw());
    state.on("selection", () => this.followSelection());
    this.scroller.addEventListener("scroll", () => this.redraw());
    window.addEventListener("resize", () => this.layOut());
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.layOut();
  }

  layOut() {
    const { processes } = this.state.filter;
    const room = Math.max(window.innerHeight * SHARE_OF_WINDOW, 160);
    const fitted = (count) => clamp(Math.floor(room / count), LANE_HEIGHT.least, LANE_HEIGHT.most);
    // The height suits all lanes, so that filtering does not move the panels under the pointer.
    const all = this.trace.lanes.length;
    const height = Math.min(all * fitted(all), Math.floor(room));
    this.laneHeight = Math.min(
      fitted(processes.length),
      Math.max(Math.floor(height / processes.length), LANE_HEIGHT.least),
    );
    this.rows = new Map(processes.map((process, row) => [process, row]));
    this.scroller.style.height = this.canvas.style.height = `${height}px`;
    this.scroller.style.setProperty("--lane", `${this.laneHeight}px`);
    const longest = this.trace.names.reduce((most, name) => Math.max(most, name.length), 0);
    byId("timeline").style.setProperty("--labels", `${clamp(100 + 7.5 * longest, 140, 250)}px`);
    if (String(processes) !== this.labelled)
      refill(
        byId("labels"),
        processes.map((process) => this.label(process)),
      );
    this.labelled = String(processes);
    this.redraw();
  }

  label(index) {
    const process = this.trace.findings.processes[index];
    return html(
      "button",
      {
        type: "button",
        class: this.trace.culprits.includes(index) && "culprit",
        title: `${process.name}: rank ${index} on ${process.host}`,
        click: () => this.state.choose({ type: "process", index }),
      },
      html("span", {}, process.name),
      html("small", {}, `${formatShare(process.busy_seconds, this.trace.findings.seconds)} busy`),
    );
  }

  followSelection() {
    const { selection } = this.state;
    this.selectedMessages =
      selection?.type === "call" ? this.trace.messagesOf(selection.index) : [];
    const row = this.rows.get(selection && this.trace.extentOf(selection)?.process);
    if (row !== undefined) {
      const { scrollTop, clientHeight } = this.scroller;
      this.scroller.scrollTop = clamp(
        scrollTop,
        (row + 1) * this.laneHeight - clientHeight,
        row * this.laneHeight,
      );
    }
    this.redraw();
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      if (this.canvas.clientWidth) this.draw();
    });
  }

  /** All that the drawing functions need to turn processes and times into pixels. */
  frame() {
    const { trace, state, rows, laneHeight } = this;
    const { from } = state;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = width / state.span;
    const barHeight = Math.round(laneHeight < 30 ? laneHeight - 6 : 0.6 * laneHeight);
    const inset = Math.floor((laneHeight - barHeight) / 2) - this.scroller.scrollTop;
    const top = (process) => rows.get(process) * laneHeight + inset;
    const x = (time) => (time - from) * scale;
    return {
      trace,
      state,
      from,
      width,
      scale,
      barHeight,
      x,
      top,
      inView: (process) => top(process) > -laneHeight && top(process) < height,
      shows: (process) => rows.has(process),
      clipped: (...times) => times.map((time) => clamp(x(time), -20, width + 20)),
    };
  }

  draw() {
    const { state, canvas } = this;
    const context = freshContext(canvas);
    const frame = { ...this.frame(), context };
    const ticks = ticksOf(state, frame.width);
    const visible = state.filter.processes.filter(frame.inView);

    context.fillStyle = THEME["alarm-tint"];
    for (const process of this.trace.culprits.filter(frame.shows)) {
      context.fillRect(
        0,
        this.rows.get(process) * this.laneHeight - this.scroller.scrollTop,
        frame.width,
        this.laneHeight,
      );
    }
    context.fillStyle = THEME.dimmed;
    for (const time of ticks.times)
      context.fillRect(Math.round(frame.x(time)), 0, 1, canvas.clientHeight);

    const crowded = visible.map((process) => drawLane(frame, process)).includes(true);
    const { arrows, total } = state.hidden.has("messages")
      ? { arrows: [], total: 0 }
      : drawMessages(frame);
    this.arrows = arrows;
    if (!state.hidden.has("path") && !state.query.trim()) drawCriticalPath(frame);
    drawSelection(frame, this.selectedMessages);
    drawWaits(frame);
    this.marks = drawRemarks(frame);
    if (this.band) {
      context.fillStyle = "rgb(0 114 178 / 20%)";
      context.fillRect(this.band.from, 0, this.band.to - this.band.from, canvas.clientHeight);
    }

    drawAxis(byId("axis"), frame, ticks);
    this.overview.draw();
    byId("span").textContent =
      `showing ${formatDuration(Math.min(state.span, this.trace.duration))}`;
    byId("density").textContent = this.caption(crowded, arrows.length, total);
  }

  caption(crowded, drawn, total) {
    const parts = [
      crowded && "Colour heights show shares of time.",
      drawn < total && `${formatCount(drawn)} of ${counted(total, "message")} drawn.`,
    ].filter(Boolean);
    if (parts.length) return `${parts.join(" ")} Zoom in to see each one.`;
    const waits = this.trace.blocked.length
      ? "Hatched calls have not returned; ●→ points at whom they wait for. "
      : "";
    return `${waits}Wheel to zoom, drag to pan, click for details.`;
  }

  timeAt(x) {
    return this.state.from + (x * this.state.span) / this.canvas.clientWidth;
  }

  /** A mark if one is near, else what the lane holds there, else the read of an arrow that is near. */
  itemAt(x, y) {
    const mark = this.marks.findLast(
      (candidate) => Math.hypot(candidate.x - x, candidate.y - y) < 8,
    );
    if (mark) return mark.item;
    const frame = this.frame();
    const process =
      this.state.filter.processes[Math.floor((y + this.scroller.scrollTop) / this.laneHeight)];
    if (process === undefined) return null;
    const inLane = this.trace.itemAt(process, this.timeAt(x), 3 / frame.scale);
    if (inLane && y >= frame.top(process) && y <= frame.top(process) + frame.barHeight)
      return inLane;
    const arrow = this.arrows.find((candidate) => distanceToLine(x, y, candidate) < 4);
    return arrow ? { type: "call", index: this.trace.messages.read[arrow.message] } : inLane;
  }
}

function distanceToLine(x, y, { x1, y1, x2, y2 }) {
  const [dx, dy] = [x2 - x1, y2 - y1];
  const along = clamp(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x1 + along * dx - x, y1 + along * dy - y);
}
