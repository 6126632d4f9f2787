import importlib
import sys
from pathlib import Path

known = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
chosen = sys.argv[1:] or known
if unknown := [name for name in chosen if name not in known]:
    sys.exit(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(known)}")
for name in chosen:
    importlib.import_module(f"benchmarks.bench_{name}").main()
