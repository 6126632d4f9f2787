"use strict";
// Lays the lanes out, draws them when the state changes, and finds what is under the pointer.

const LANE_HEIGHT = { least: 19, most: 46 };
const SHARE_OF_WINDOW = 0.45;
const ROOM_BELOW = 200; // for the cards
const LONGEST_NAME = 36;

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
    this.partners = []; // the rest of a selected team call, or the other attempts at a task
    this.band = null; // the pixels being dragged over for a zoom
    this.pending = false;

    state.on("filter mode", () => this.layOut());
    state.on("view theme", () => this.redraw());
    state.on("selection", () => this.followSelection());
    this.scroller.addEventListener("scroll", () => this.redraw());
    window.addEventListener("resize", () => this.layOut());
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.fitLabels();
    this.layOut();
  }

  /** Fonts differ much in width, so the names are measured. */
  fitLabels() {
    const widthOf = (name) => textWidth(abridged(name, LONGEST_NAME), 13, 600);
    const widest = this.trace.names.reduce((most, name) => Math.max(most, widthOf(name)), 0);
    const sign = this.trace.culprits.length ? textWidth("⚠", 13, 600) + 10 : 0;
    const width = Math.ceil(sign + widest + textWidth("100% busy", 11) + 28);
    byId("timeline").style.setProperty("--labels", `${Math.max(width, 140)}px`);
  }

  layOut() {
    const { processes } = this.state.filter;
    const left = window.innerHeight - byId("timeline").offsetTop - this.scroller.offsetTop;
    const room = Math.max(Math.min(window.innerHeight * SHARE_OF_WINDOW, left - ROOM_BELOW), 160);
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
    if (String(processes) !== this.labelled)
      refill(
        byId("labels"),
        processes.map((process) => this.label(process)),
      );
    this.labelled = String(processes);
    this.redraw();
  }

  label(index) {
    const { name, host, busy } = this.trace.lanes[index];
    return html(
      "button",
      {
        type: "button",
        class: this.trace.culprits.includes(index) && "culprit",
        title: `${name} on ${host}`,
        click: () => this.state.choose({ type: "process", index }),
      },
      html("span", {}, abridged(name, LONGEST_NAME)),
      html("small", {}, `${formatShare(busy, this.trace.findings.seconds)} busy`),
    );
  }

  followSelection() {
    const { selection } = this.state;
    const { type, index } = selection ?? {};
    this.selectedMessages = type === "call" ? this.trace.messagesOf(index) : [];
    let partners = type === "attempt" ? this.trace.attemptsLike(index) : [];
    if (type === "call" && this.trace.calls.round[index] !== NONE) {
      partners = this.trace.peersOfCall(index);
    }
    this.partners = partners.map((partner) => ({ type, index: partner }));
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
  frame(forTasks = !this.state.showsCalls) {
    const { trace, state, rows, laneHeight } = this;
    const { from } = state;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = width / state.span;
    // Where both are shown, a lane's tasks lie above its calls.
    const bands = trace.hasTasks && state.showsCalls ? 2 : 1;
    const full = laneHeight < 30 || bands > 1 ? laneHeight - 6 : 0.6 * laneHeight;
    const barHeight = Math.round(full / bands);
    const margin = Math.floor((laneHeight - bands * barHeight) / 2) - this.scroller.scrollTop;
    const inset = margin + (forTasks ? 0 : (bands - 1) * barHeight);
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

    frame.waitArrows = state.showsCalls ? waitArrows(frame) : [];
    const tasks = { ...this.frame(true), context };
    const withTasks = this.trace.hasTasks ? visible : [];
    const crowded = [
      ...withTasks.map((process) => drawTaskLane(tasks, process)),
      ...(state.showsCalls ? visible : []).map((process) => drawLane(frame, process)),
    ].includes(true);
    const total = this.drawLinks(frame, visible);
    const chosen = state.selection?.type === "attempt" ? tasks : frame;
    drawSelection(chosen, this.selectedMessages, this.partners);
    drawWaits(frame);
    this.marks = withTasks.flatMap((process) => drawTaskMarks(tasks, process));
    this.marks = this.marks.concat(drawRemarks(frame));
    if (this.band) {
      context.fillStyle = faded("accent", 0.2);
      context.fillRect(this.band.from, 0, this.band.to - this.band.from, canvas.clientHeight);
    }

    drawAxis(byId("axis"), frame, ticks);
    this.overview.draw();
    byId("span").textContent =
      `showing ${formatDuration(Math.min(state.span, this.trace.duration))}`;
    byId("density").textContent = this.caption(crowded, this.arrows.length, total);
  }

  /** Draws what joins the lanes' calls, and returns how many messages are in view. */
  drawLinks(frame, visible) {
    const { hidden, showsCalls, query } = this.state;
    const shown = showsCalls && !hidden.has("messages");
    const { arrows, total } = shown ? drawMessages(frame) : { arrows: [], total: 0 };
    this.arrows = arrows;
    if (shown && this.trace.findings.teams.length) drawRounds(frame, visible);
    if (showsCalls && !hidden.has("path") && !query.trim()) drawCriticalPath(frame);
    return total;
  }

  caption(crowded, drawn, total) {
    const parts = [
      crowded && "Colour heights show shares of time.",
      drawn < total && `${formatCount(drawn)} of ${counted(total, "message")} drawn.`,
    ].filter(Boolean);
    if (parts.length) return `${parts.join(" ")} Zoom in to see each one.`;
    const waits =
      this.trace.blocked.length && this.state.showsCalls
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
    const [frame, tasks] = [this.frame(), this.frame(true)];
    const process =
      this.state.filter.processes[Math.floor((y + this.scroller.scrollTop) / this.laneHeight)];
    if (process === undefined) return null;
    const onTasks = this.trace.hasTasks && y < tasks.top(process) + tasks.barHeight;
    if (onTasks || !this.state.showsCalls) {
      return this.trace.attemptAt(process, this.timeAt(x), 3 / frame.scale);
    }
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
