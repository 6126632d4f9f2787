"use strict";
// The tables of `pypilot summary`, as tabs. Each row leads to its place in the timeline.

const MOST_ROWS = 500;

const formatSeconds = (seconds) => formatDuration(seconds * SECOND);
const withRemark = (text, remark) => [text, html("small", {}, remark)];

const taskCell = (row) => html("code", {}, row.call);

function meter(part, whole) {
  const fill = html("div");
  fill.style.width = formatShare(part, whole);
  return html("div", { class: "meter" }, fill);
}

/** A head that starts with ">" makes its column one of numbers. */
function table(heads, items, cellsOf, open) {
  const kinds = heads.map((head) => ({ class: head.startsWith(">") && "number" }));
  const rows = items.slice(0, MOST_ROWS).map((item) =>
    html(
      "tr",
      pressable(() => open(item)),
      cellsOf(item).map((cell, column) => html("td", kinds[column], cell)),
    ),
  );
  return [
    html(
      "table",
      {},
      html(
        "tr",
        {},
        heads.map((head, column) => html("th", kinds[column], head.replace(">", ""))),
      ),
      rows,
    ),
    items.length > MOST_ROWS &&
      hint(`and ${formatCount(items.length - MOST_ROWS)} more, which a search finds`),
  ];
}

const hint = (text) => html("p", { class: "hint" }, text);

/** Select the longest instance of a row of the findings. */
function revealLongest(state, { longest: { rank, start, end } }) {
  const item = state.trace.itemAt(rank, ((start + end) / 2) * SECOND);
  if (item) state.reveal(item);
}

const revealTask = (state, { index }) => state.reveal({ type: "attempt", index });

class Findings {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    state.on("mode", () => this.show());
    this.show();
  }

  show() {
    const { tasks, queues } = this.trace.findings;
    const { showsCalls } = this.state;
    const tabs = [
      tasks?.failed > 0 && ["Failed", () => this.failedTasks()],
      tasks && ["Slowest", () => this.slowestTasks()],
      ["Time", () => (showsCalls ? this.time() : this.workers())],
      showsCalls && ["Critical path", () => this.path()],
      showsCalls && ["Waits", () => this.waits()],
      showsCalls && queues.length > 0 && ["Queues", () => this.queues()],
      showsCalls && ["Channels", () => this.channels()],
      ["Notes", () => this.notes()],
    ];
    const buttons = tabs.filter(Boolean).map(([name, content]) => {
      const click = ({ target }) => {
        for (const button of buttons) button.setAttribute("aria-selected", button === target);
        refill(byId("findings"), content());
        byId("findings").scrollTop = 0;
      };
      return html("button", { type: "button", role: "tab", click }, name);
    });
    refill(byId("tabs"), buttons);
    buttons[0].click();
  }

  failedTasks() {
    return table(
      ["task", "error", ">attempts", "last on"],
      this.trace.findings.tasks.failures,
      (row) => [
        taskCell(row),
        html("span", { class: "text" }, shortened(row.error, 200)),
        formatCount(row.attempt),
        row.worker,
      ],
      (row) => revealTask(this.state, row),
    );
  }

  slowestTasks() {
    const { slowest } = this.trace.findings.tasks;
    if (!slowest.length) return hint("No task was run.");
    return table(
      ["task", "", ">time", "on", "outcome"],
      slowest,
      (row) => [
        taskCell(row),
        meter(row.seconds, slowest[0].seconds),
        formatSeconds(row.seconds),
        row.worker,
        html("span", { class: row.state === "failed" && "alarm" }, row.state),
      ],
      (row) => revealTask(this.state, row),
    );
  }

  workers() {
    const { lanes, findings } = this.trace;
    const attempts = new Map(findings.tasks.workers.map((row) => [row.name, row.attempts]));
    return table(
      ["", "share busy", ">busy", ">attempts"],
      [...lanes.entries()],
      ([, { name, busy }]) => [
        name,
        meter(busy, findings.seconds),
        formatSeconds(busy),
        formatCount(attempts.get(name) ?? 0),
      ],
      ([index]) => this.state.choose({ type: "process", index }),
    );
  }

  time() {
    return table(
      ["process", "share busy", ">busy", ">waiting", "mostly for"],
      this.trace.findings.processes,
      (process) => [
        process.name,
        meter(process.busy_seconds, this.trace.findings.seconds),
        formatSeconds(process.busy_seconds),
        formatSeconds(process.waiting_seconds),
        process.waited_most_for,
      ],
      (process) => this.state.choose({ type: "process", index: process.rank }),
    );
  }

  path() {
    const {
      seconds,
      message_seconds: passing,
      processes,
      stretches,
      longest_passing: longest,
    } = this.trace.findings.critical_path;
    const share = (row) => [
      meter(row.seconds, seconds),
      formatSeconds(row.seconds),
      formatShare(row.seconds, seconds),
    ];
    return [
      hint("The chain of work that decided when the run ended."),
      table(
        ["process", "", ">time", ">share"],
        [...processes, { name: "passing messages", seconds: passing }].sort(
          (a, b) => b.seconds - a.seconds,
        ),
        (row) => [row.name, ...share(row)],
        ({ rank }) =>
          rank === undefined
            ? longest && revealLongest(this.state, { longest })
            : this.state.choose({ type: "process", index: rank }),
      ),
      table(
        ["computing on the path", "", ">time", ">share"],
        stretches.filter((row) => row.seconds >= seconds / 100),
        (row) => [withRemark(row.process, row.where), ...share(row)],
        (row) => revealLongest(this.state, row),
      ),
    ];
  }

  waits() {
    const rows = this.trace.findings.longest_waits;
    if (!rows.length) return hint("No call had to wait.");
    const named = (text, names, remark) =>
      html(
        "span",
        { class: "name", title: names.slice(0, 50).join(", ") },
        withRemark(abridged(text, 16), remark),
      );
    const mostly = (names) =>
      named(names[0] ?? "", names, names.length > 1 && `and ${counted(names.length - 1, "other")}`);
    return [
      hint("Each time is a sum over the line's calls and processes."),
      table(
        ["line", "on", "waited for", ">calls", ">total"],
        rows,
        (row) => [
          [row.at, html("small", { class: "source-line", title: row.source }, row.source)],
          named(listed(row.processes, 1), row.processes),
          mostly(row.waited_for),
          formatCount(row.calls),
          formatSeconds(row.waiting_seconds),
        ],
        (row) => revealLongest(this.state, row),
      ),
    ];
  }

  queues() {
    return this.trace.findings.queues.flatMap(({ name, by_reader: readers, slow_reader: slow }) => {
      const rows = [...readers].sort((a, b) => b.seconds_each - a.seconds_each);
      return table(
        [`reader of ${name}`, ">items", "", ">time for each"],
        rows,
        (row) => [
          html("span", { class: row.rank === slow?.rank && "alarm" }, row.name),
          formatCount(row.items),
          meter(row.seconds_each ?? 0, rows[0].seconds_each),
          row.items > 0 && formatSeconds(row.seconds_each),
        ],
        (row) => this.state.choose({ type: "process", index: row.rank }),
      );
    });
  }

  channels() {
    const rows = this.trace.routes.filter((route) => route.name !== undefined);
    if (!rows.length) return hint("This run has no channels.");
    return table(
      ["channel", "ends", ">messages", ">size"],
      rows.sort((a, b) => b.bytes - a.bytes),
      (row) => [
        row.name,
        row.members ? listed(row.members) : `${row.writer} → ${row.reader ?? listed(row.readers)}`,
        withRemark(
          row.members ? counted(row.calls, "call") : formatCount(row.messages),
          row.unread > 0 && `${formatCount(row.unread)} unread`,
        ),
        formatSize(row.bytes),
      ],
      ({ type, index }) => this.state.choose({ type, index }),
    );
  }

  notes() {
    const { notes, names } = this.trace;
    if (!notes.length)
      return hint("Notes made with pilot.log(text) appear here and on the timeline.");
    return table(
      [">time", "note"],
      [...notes.keys()],
      (index) => [
        formatDuration(notes[index].time),
        withRemark(shortened(notes[index].text, 300), names[notes[index].process]),
      ],
      (index) => this.state.reveal({ type: "note", index }),
    );
  }
}
