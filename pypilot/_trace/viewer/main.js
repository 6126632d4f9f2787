"use strict";

async function main() {
  const trace = new Trace(await unpack(byId("data").textContent));
  byId("data").remove();
  const state = new State(trace);
  // Why a run was slow is a question for later when it did not even finish. Nor does
  // the critical path see what decides a farm's time, which is the order of its tasks.
  if (trace.alarming || trace.hasTasks) state.hidden.add("path");

  const showMode = () => document.body.classList.toggle("with-calls", state.showsCalls);
  document.body.classList.toggle("with-tasks", trace.hasTasks);
  document.body.classList.toggle("with-teams", trace.findings.teams.length > 0);
  state.on("mode", showMode);
  showMode();

  showVerdict(trace, state);
  const timeline = new Timeline(trace, state);
  new Findings(trace, state);
  new Details(trace, state);
  new Diagram(trace, state);
  connectPointer(timeline);
  connectKeyboard(state);
  connectToolbar(state);
  if (trace.alarming) openOnCulprits(trace, state);

  byId("loading").remove();
  return timeline;
}

// Tests and benchmarks await this to learn where things are drawn.
window.viewer = main().catch((error) => {
  byId("loading").textContent = `This browser could not show the trace: ${error}`;
  throw error;
});
