"""How the viewer copes with a million calls."""

import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import harness
from pypilot._trace.folder import begin_trace
from pypilot._trace.format import Channel, Graph, Manifest, Outcome, Place, Site
from pypilot._trace.record.writer import Writer

FOLDER = harness.SCRATCH / "trace"
LANES = 16
CALLS = 1_000_000

# Each step is timed until the frame that shows it has been handed to the screen.
FRAMES = """
async () => {
  const { state } = await viewer;
  const shown = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const times = [];
  const step = async (change) => {
    const began = performance.now();
    change();
    await shown();
    times.push(performance.now() - began);
  };
  await shown();
  for (const factor of [1.6, 1 / 1.6]) {
    for (let level = 0; level < 20; level++) {
      await step(() => state.zoom(factor));
      await step(() => state.pan((level % 2 ? 0.1 : -0.1) * state.span));
    }
  }
  return times;
}
"""


def write_ring(folder: Path) -> None:
    """Write the trace of a ring in which each process computes, writes onward and reads."""
    channels = tuple(Channel(f"ring{n}", n, (n + 1) % LANES) for n in range(LANES))
    graph = Graph(("MAIN", *(f"worker{n}" for n in range(1, LANES))), channels, ())
    run = "00" * 16
    begin_trace(folder, Manifest(run, "ring.py", time.time(), False, graph))
    chance = np.random.default_rng(1)
    rounds = CALLS // LANES // 2
    times = np.zeros((rounds + 1, 3, LANES), np.int64)
    for now, before in zip(times[1:], times, strict=False):
        now[0] = before[2] + chance.exponential(30_000, LANES).astype(np.int64)
        now[1] = now[0] + chance.integers(2000, 6000, LANES)
        now[2] = np.maximum(now[1], np.roll(now[1], 1)) + chance.integers(1000, 3000, LANES)
    for rank in range(LANES):
        writer = Writer(folder, run, rank, 0)
        write = writer.define(Site("write", rank, None, "%lf", Place("ring.py", 8), "d"))
        read = writer.define(Site("read", (rank - 1) % LANES, None, "%lf", Place("ring.py", 9)))
        steps = times[1:, :, rank].tolist()
        for (computed, written, received), value in zip(steps, chance.random(rounds), strict=True):
            writer.end(writer.begin(write, computed, value.tobytes()), written, Outcome.DONE, 8)
            writer.end(writer.begin(read, written), received, Outcome.DONE, 8)
        writer.finish(received)
        writer.close()


def measure_page() -> None:
    trace, page = FOLDER / "ring.trace", FOLDER / "ring.html"
    write_ring(trace)
    command = [harness.BIN / "pypilot", "view", trace, "-o", page]
    seconds = statistics.median(harness.run(command).seconds for _ in range(3))
    print(f"\nA trace of {CALLS:,} calls on {LANES} lanes")
    print(f"  pypilot view -o: {seconds:.2f} s (median of 3), {page.stat().st_size / 1e6:.0f} MB")

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        print("  frames not measured: Chromium is not on PATH")
        return
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": 1600, "height": 900})
        began = time.perf_counter()
        tab.goto(page.as_uri())
        count = tab.evaluate("async () => (await viewer).trace.count")
        print(f"  opens in headless Chromium in {time.perf_counter() - began:.2f} s")
        frames = tab.evaluate(FRAMES)
        browser.close()
    if count != CALLS:
        sys.exit(f"the page holds {count} calls, not {CALLS}")
    print(
        f"  a frame of zooming or panning: median {statistics.median(frames):.0f} ms, "
        f"slowest of {len(frames)} {max(frames):.0f} ms"
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    measure_page()
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
