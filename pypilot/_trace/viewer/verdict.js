"use strict";
// Says at the top of the page how the run ended, and opens a failed run on its culprits.

const CALLS_OF_CONTEXT = 4;

function showVerdict(trace, state) {
  const { findings } = trace;
  const { ending } = findings;
  byId("totals").textContent = [
    counted(findings.processes.length, "process", "processes"),
    formatDuration(trace.duration),
    formatTraffic(findings),
    new Date(findings.started).toLocaleString(undefined, {
      dateStyle: "medium",
      timeStyle: "short",
    }),
  ].join(" · ");

  const waits = trace.blocked.map(({ sentence, call }) =>
    call === null
      ? html("li", {}, sentence)
      : html(
          "li",
          {},
          link(sentence, () => state.reveal({ type: "call", index: call })),
          html("code", {}, trace.placeOf(call).text),
        ),
  );
  byId("verdict").className = ending.state;
  refill(
    byId("verdict"),
    html("h2", {}, `${ending.text}.`),
    afterHeadline(trace, state),
    ending.report &&
      html("details", {}, html("summary", {}, "Full report"), html("pre", {}, ending.report)),
    waits.length > 0 && html("ul", {}, waits),
    ending.advice && html("p", { class: "advice" }, ending.advice),
    findings.warnings.map((warning) => html("p", { class: "warning" }, `⚠ ${warning}`)),
  );
}

function afterHeadline(trace, state) {
  const { ending, critical_path: path } = trace.findings;
  if (ending.state === "running")
    return "This is a snapshot; run pypilot view again for a newer one.";
  if (ending.state === "failed") return html("code", {}, ending.cause);
  if (ending.state !== "finished" || !trace.explanation) return null;
  const stretch = path.stretches.find((row) => row.rank === path.processes[0].rank);
  return stretch ? link(trace.explanation, () => revealLongest(state, stretch)) : trace.explanation;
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
  if (span > 0) state.show(first - 0.03 * span, Math.min(last + 0.7 * span, state.limits.to));
  if (!deadlocked) state.select({ type: "failure", index: 0 });
  else if (stuck.length) state.select({ type: "call", index: stuck[0].call });
}
