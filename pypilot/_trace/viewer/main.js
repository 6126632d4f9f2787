"use strict";

async function main() {
  const trace = new Trace(await unpack(byId("data").textContent));
  byId("data").remove();
  const state = new State(trace);
  // Why a run was slow is a question for later when it did not even finish.
  if (trace.alarming) state.hidden.add("path");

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
const viewer = main().catch((error) => {
  byId("loading").textContent = `This browser could not show the trace: ${error}`;
  throw error;
});
