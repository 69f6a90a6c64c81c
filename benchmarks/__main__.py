"""Every benchmark, one after the other, each with its peers: python -m benchmarks [--long].

`--long` adds the 40-minute session, which needs 8 GB of disk and about half an hour.
"""

import subprocess
import sys
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    lengths = ["15", "120", *["2400"] * ("--long" in sys.argv)]
    runs = [["pipeline", folder, *lengths], ["app", f"{folder}/{lengths[-1]}s"]]
    runs += [
        [name] for name in ("twins", "motion", "terrain", "identify", "checks", "recorder", "simulators", "training")
    ]
    for name, *arguments in runs:
        print(f"\n== {name} ==", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
