"use strict";
// Turns the pointer, the keyboard and the toolbar into changes of state.

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.15;
const LEAST_DRAG = 4;

function connectPointer(timeline) {
  const { canvas, scroller, state, trace } = timeline;
  const tooltip = byId("tooltip");
  let drag = null;

  function hover(event) {
    const item = timeline.itemAt(event.offsetX, event.offsetY);
    tooltip.hidden = !item;
    if (!item) return;
    tooltip.textContent = briefOf(trace, item);
    tooltip.style.left = `${clamp(event.clientX + 14, 0, window.innerWidth - 280)}px`;
    tooltip.style.top = `${event.clientY + 18}px`;
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    const { offsetX: x, clientY: y, shiftKey: zooms } = event;
    drag = { x, y, zooms, time: timeline.timeAt(x), scrollTop: scroller.scrollTop, moved: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return hover(event);
    drag.moved ||= Math.hypot(event.offsetX - drag.x, event.clientY - drag.y) > LEAST_DRAG;
    if (!drag.moved) return;
    tooltip.hidden = true;
    if (drag.zooms) {
      timeline.band = {
        from: Math.min(drag.x, event.offsetX),
        to: Math.max(drag.x, event.offsetX),
      };
      timeline.redraw();
    } else {
      canvas.classList.add("dragging");
      scroller.scrollTop = drag.scrollTop - (event.clientY - drag.y);
      state.pan(drag.time - timeline.timeAt(event.offsetX));
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (timeline.band)
      state.show(timeline.timeAt(timeline.band.from), timeline.timeAt(timeline.band.to));
    else if (drag && !drag.moved) state.select(timeline.itemAt(event.offsetX, event.offsetY));
  });
  canvas.addEventListener("lostpointercapture", () => {
    drag = timeline.band = null;
    canvas.classList.remove("dragging");
    timeline.redraw();
  });
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("dblclick", () => state.zoomToSelection());
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      tooltip.hidden = true;
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (Math.abs(sideways) >= Math.abs(event.deltaY)) {
        state.pan((sideways * pixels * state.span) / canvas.clientWidth);
      } else {
        // A pinch arrives as a wheel with Ctrl held, in much smaller steps.
        const steps = clamp((event.deltaY * pixels) / (event.ctrlKey ? 30 : 120), -3, 3);
        state.zoom(ZOOM_STEP ** -steps, timeline.timeAt(event.offsetX));
      }
    },
    { passive: false },
  );
}

/** The keys step through attempts if one is selected, or if no calls are shown. */
const steppedType = ({ selection, showsCalls }) =>
  selection?.type === "attempt" || !showsCalls ? "attempt" : "call";

function stepAlongLane(state, direction) {
  const { trace, selection } = state;
  const type = steppedType(state);
  const { bounds, start } = trace.tableOf(type);
  const extent = selection && trace.extentOf(selection);
  const process = extent?.process ?? state.filter.processes.find((p) => bounds[p + 1] > bounds[p]);
  if (process === undefined) return;
  const [first, stop] = [bounds[process], bounds[process + 1]];
  const next = firstAbove(start, extent?.from ?? state.from, first, stop);
  const index =
    selection?.type === type ? selection.index + direction : next + Math.min(direction, 0);
  if (index >= first && index < stop) state.reveal({ type, index });
}

function stepAcrossLanes(state, direction) {
  const { trace, selection, filter } = state;
  const extent = selection && trace.extentOf(selection);
  const time = state.defaultPivot();
  let row = extent ? filter.processes.indexOf(extent.process) + direction : 0;
  for (let process; (process = filter.processes[row]) !== undefined; row += direction) {
    const lane = trace.lanes[process];
    const item =
      steppedType(state) === "attempt"
        ? trace.attemptAt(process, time, Infinity)
        : trace.itemAt(process, clamp(time, lane.start, lane.end));
    if (item) return state.reveal(item);
  }
}

/** From a write to its read and back, from a wait to its cause, or to a task's next attempt. */
function followSelection(state) {
  const { trace } = state;
  const { type, index } = state.selection ?? {};
  if (type === "attempt") {
    const chain = trace.attemptsLike(index);
    return state.reveal({ type, index: chain[(chain.indexOf(index) + 1) % chain.length] });
  }
  if (type !== "call") return;
  const awaited = trace.blockedCalls.get(index)?.peers[0];
  if (awaited !== undefined) return state.reveal(trace.itemAt(awaited, trace.lanes[awaited].end));
  const peers = trace.peersOfCall(index);
  const cause = trace.calls.cause[index];
  const peer = peers.length && !peers.includes(cause) ? peers[0] : cause;
  if (peer !== NONE) state.reveal({ type, index: peer });
}

function connectKeyboard(state) {
  const bindings = [
    [["+", "=", "w"], () => state.zoom(ZOOM_STEP)],
    [["-", "s"], () => state.zoom(1 / ZOOM_STEP)],
    [["arrowleft", "a"], () => state.pan(-PAN_STEP * state.span)],
    [["arrowright", "d"], () => state.pan(PAN_STEP * state.span)],
    [["arrowup"], () => stepAcrossLanes(state, -1)],
    [["arrowdown"], () => stepAcrossLanes(state, 1)],
    [["n"], () => stepAlongLane(state, 1)],
    [["p"], () => stepAlongLane(state, -1)],
    [["m"], () => followSelection(state)],
    [["0"], () => state.showAll()],
    [["f"], () => state.zoomToSelection()],
    [["/"], () => byId("search").select()],
    [["?"], () => byId("help").showModal()],
  ];
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
    const key = event.key.toLowerCase();
    if (key === "escape" && event.target === byId("search")) {
      event.preventDefault(); // or the browser would empty the box
      return byId("canvas").focus({ preventScroll: true });
    }
    if (key === "escape") return clearAll(state);
    // In the panels, the arrow keys are needed for scrolling.
    if (
      event.target === byId("search") ||
      (key.startsWith("arrow") && event.target.closest(".body"))
    )
      return;
    const binding = bindings.find(([keys]) => keys.includes(key));
    if (!binding) return;
    event.preventDefault();
    binding[1]();
  });
}

function clearAll(state) {
  if (byId("diagram-card").classList.contains("enlarged")) return byId("enlarge").click();
  byId("search").value = state.query = "";
  state.narrow(null);
  state.select(null);
  byId("canvas").focus({ preventScroll: true });
}

function connectToolbar(state) {
  const { trace } = state;
  const onClick = (id, action) => byId(id).addEventListener("click", action);
  onClick("zoom-in", () => state.zoom(2));
  onClick("zoom-out", () => state.zoom(1 / 2));
  onClick("zoom-all", () => state.showAll());
  onClick("focus", () => state.narrow(null));
  onClick("show-help", () => byId("help").showModal());
  onClick("close-help", () => byId("help").close());
  const changeTheme = (dark) => {
    useTheme(dark);
    state.announce("theme");
  };
  onClick("theme", () => changeTheme(!THEME.isDark));
  PREFERS_DARK.addEventListener("change", () => changeTheme(PREFERS_DARK.matches));
  for (const box of byId("legend").querySelectorAll("input")) {
    box.checked = !state.hidden.has(box.name);
    box.addEventListener("change", () => state.setShown(box.name, box.checked));
  }

  const search = byId("search");
  search.value = "";
  search.addEventListener("input", () => state.search(search.value));
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !state.query.trim()) return;
    const match = nextMatch(trace, state.filter, state.selection, event.shiftKey ? -1 : 1);
    if (match) state.reveal(match);
  });
  state.on("filter", () => {
    byId("matches").textContent =
      state.query.trim() && counted(state.filter.matches, "match", "matches");
    byId("focus").hidden = !state.focus;
    byId("focus").textContent = state.focus ? `✕ only ${trace.nameOf(state.focus)}` : "";
  });
}
