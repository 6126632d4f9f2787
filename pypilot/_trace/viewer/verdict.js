"use strict";
// Says at the top of the page how the run ended, and opens a failed run on its culprits.

const CALLS_OF_CONTEXT = 4;
const FIRST_ITEMS = 4;
const LONGEST_CAUSE = 300;

function showVerdict(trace, state) {
  const { findings } = trace;
  const { ending } = findings;
  byId("totals").textContent = [
    counted(findings.processes.length, "process", "processes"),
    formatDuration(trace.duration),
    trace.taskCount ?? formatTraffic(findings),
    new Date(findings.started).toLocaleString(undefined, {
      dateStyle: "medium",
      timeStyle: "short",
    }),
  ].join(" · ");

  const items = [
    ...failureItems(trace, state),
    ...busyItems(trace, state),
    ...waitItems(trace, state),
  ];
  byId("verdict").className = `${ending.state}${findings.tasks?.failed ? " flawed" : ""}`;
  refill(
    byId("verdict"),
    html("h2", {}, `${ending.text}.`),
    afterHeadline(trace, state),
    ending.report &&
      html("details", {}, html("summary", {}, "Full report"), html("pre", {}, ending.report)),
    items.length > 0 && foldedList(items),
    ending.advice && html("p", { class: "advice" }, ending.advice),
    findings.warnings.map((warning) => html("p", { class: "warning" }, `⚠ ${warning}`)),
  );
}

/** A long list shows its first items, and says how many more there are. */
function foldedList(items) {
  const list = html("ul");
  const fill = (whole) => {
    const shown = whole ? items : items.slice(0, FIRST_ITEMS);
    const text = whole ? "Show fewer" : `Show ${formatCount(items.length - FIRST_ITEMS)} more`;
    const toggle = link(text, () => fill(!whole).querySelector(".more").focus());
    toggle.classList.add("more");
    refill(list, shown, items.length > FIRST_ITEMS + 1 && html("li", {}, toggle));
    return list;
  };
  return fill(items.length <= FIRST_ITEMS + 1);
}

function failureItems(trace, state) {
  if (trace.failures.length < 2) return [];
  return trace.findings.ending.failures.map(({ process, at, cause }, index) =>
    html(
      "li",
      {},
      link(`${process} failed${at ? ` at ${at}` : ""}`, () =>
        state.reveal({ type: "failure", index }),
      ),
      html("code", {}, shortened(cause, LONGEST_CAUSE)),
    ),
  );
}

function busyItems(trace, state) {
  return trace.busy.map(({ lane, sentence }) => {
    const item = trace.hasTasks
      ? { type: "attempt", index: trace.attempts.bounds[lane + 1] - 1 }
      : { type: "computing", process: lane, next: trace.lanes[lane].stop };
    return html(
      "li",
      {},
      link(sentence, () => state.reveal(item)),
    );
  });
}

function waitItems(trace, state) {
  return trace.blocked.map(({ sentence, call }) =>
    call === null
      ? html("li", {}, sentence)
      : html(
          "li",
          {},
          link(sentence, () => state.reveal({ type: "call", index: call })),
          html("code", {}, shortened(trace.placeOf(call).text, 80)),
        ),
  );
}

function afterHeadline(trace, state) {
  const { ending, tasks, queues, critical_path: path } = trace.findings;
  if (ending.state === "running")
    return "This is a snapshot; run pypilot view again for a newer one.";
  if (trace.failures.length === 1) return html("code", {}, shortened(ending.cause, LONGEST_CAUSE));
  if (ending.state !== "finished" || !trace.explanation) return null;
  if (tasks) return link(trace.explanation, () => revealTask(state, tasks.slowest[0]));
  const slow = trace.slowReaders.findIndex(Boolean);
  if (slow !== NONE) {
    const reader = { type: "process", index: queues[slow].slow_reader.rank };
    return link(trace.slowReaders[slow], () => state.choose(reader));
  }
  const [leader] = path.processes;
  const longest =
    path.message_seconds > leader.seconds
      ? path.longest_passing
      : path.stretches.find((row) => row.rank === leader.rank)?.longest;
  return longest
    ? link(trace.explanation, () => revealLongest(state, { longest }))
    : trace.explanation;
}

/** Show the moments in which things went wrong, and select the first culprit's call or failure. */
function openOnCulprits(trace, state) {
  const { start } = trace.calls;
  const stuck = trace.blocked.filter(({ call }) => call !== null);
  const deadlocked = trace.findings.ending.state === "deadlock";
  const moments = trace.culprits.map((process) => {
    const entry = stuck.find((candidate) => candidate.process === process);
    return entry ? start[entry.call] : trace.lanes[process].end;
  });
  const last = Math.max(...moments, ...(deadlocked ? stuck.map(({ call }) => start[call]) : []));
  const first = Math.min(
    ...trace.culprits.map((process) => {
      const lane = trace.lanes[process];
      return lane.stop - lane.first > CALLS_OF_CONTEXT
        ? start[lane.stop - 1 - CALLS_OF_CONTEXT]
        : lane.start;
    }),
  );
  const span = last - first;
  if (span > 0 && state.showsCalls)
    state.show(first - 0.03 * span, Math.min(last + 0.7 * span, state.limits.to));
  if (!deadlocked) state.select({ type: "failure", index: 0 });
  else if (stuck.length) state.select({ type: "call", index: stuck[0].call });
}
