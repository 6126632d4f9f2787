"use strict";
// What the user is looking at. The parts of the page change it here and listen for changes:
// "view" (the span of time), "selection", "filter", "mode" (calls or tasks alone) and "theme".

const SHORTEST_VIEW = 200;

class State extends EventTarget {
  constructor(trace) {
    super();
    this.trace = trace;
    const length = Math.max(trace.duration, 5 * SHORTEST_VIEW);
    this.limits = { from: -0.005 * length, to: 1.015 * length };
    this.from = this.limits.from;
    this.to = this.limits.to;
    this.selection = null;
    this.hidden = new Set(); // names in the legend
    this.query = "";
    this.focus = null; // the process, channel or bundle that the timeline is narrowed to
    if (trace.hasTasks && trace.findings.ending.state !== "deadlock") this.hidden.add("calls");
    this.filter = applyFilter(this);
  }

  get showsCalls() {
    return !this.hidden.has("calls");
  }

  get span() {
    return this.to - this.from;
  }

  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, listener);
  }

  announce(name) {
    this.dispatchEvent(new Event(name));
  }

  show(from, to) {
    const { limits } = this;
    const span = clamp(to - from, SHORTEST_VIEW, limits.to - limits.from);
    this.from = clamp((from + to - span) / 2, limits.from, limits.to - span);
    this.to = this.from + span;
    this.announce("view");
  }

  showAll() {
    this.show(this.limits.from, this.limits.to);
  }

  pan(time) {
    this.show(this.from + time, this.to + time);
  }

  zoom(factor, pivot = this.defaultPivot()) {
    const scale = Math.max(1 / factor, SHORTEST_VIEW / this.span);
    this.show(pivot - (pivot - this.from) * scale, pivot + (this.to - pivot) * scale);
  }

  defaultPivot() {
    const extent = this.selection && this.trace.extentOf(this.selection);
    const middle = extent && (extent.from + extent.to) / 2;
    return extent && middle > this.from && middle < this.to ? middle : (this.from + this.to) / 2;
  }

  select(item) {
    this.selection = item;
    this.announce("selection");
  }

  /** Select an item, and move the view only as far as it takes to see it. */
  reveal(item) {
    const { process, from, to } = this.trace.extentOf(item);
    if (!this.filter.processes.includes(process)) this.narrow(null);
    const table = this.trace.tableOf(item.type) ?? this.trace.calls;
    const [first, stop] = rowsBetween(table, process, this.from, this.to);
    const lostInCrowd = stop - first > 300 && to > from && to - from < this.span / 300;
    if (lostInCrowd) this.show(from - 10 * (to - from), to + 10 * (to - from));
    else if (to < this.from || from > this.to) this.pan(from - (this.from + this.span / 3));
    this.select(item);
  }

  zoomToSelection() {
    const extent = this.selection && this.trace.extentOf(this.selection);
    if (!extent) return;
    const margin = (extent.to - extent.from) / 2 || this.span / 20;
    this.show(extent.from - margin, extent.to + margin);
  }

  /** Select a process, channel or bundle and narrow the timeline to it; a second time, undo that. */
  choose(part) {
    const again = this.focus?.type === part.type && this.focus.index === part.index;
    this.narrow(again ? null : part);
    this.select(again ? null : part);
  }

  narrow(focus) {
    this.focus = focus;
    this.search(this.query);
  }

  search(query) {
    this.query = query;
    this.filter = applyFilter(this);
    this.announce("filter");
  }

  setShown(name, shown) {
    if (shown) this.hidden.delete(name);
    else this.hidden.add(name);
    if (name === "calls") {
      this.narrow(null);
      if (!shown && this.selection?.type !== "attempt") this.select(null);
      this.announce("mode");
    }
    this.announce("view");
  }
}
