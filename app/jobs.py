"""Analyses that the app starts. Each runs in a process of its own, so that the page stays quick."""

import json
import os
import sys
import threading
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from tempfile import TemporaryDirectory
from typing import Any

_PROJECT = Path(__file__).resolve().parents[1]
_BAD_INPUT = 2


class Job:
    """`request` holds `inputs` and fields of `Options`; without inputs, the job is the demo."""

    def __init__(self, name: str, out: Path, uploads: TemporaryDirectory | None = None, **request: Any) -> None:
        """`uploads` holds the inputs until the job ends; the results then keep the session."""
        self.name, self.out, self._uploads = name, out, uploads
        request |= {"out": out, "keep_session": bool(uploads)}
        self.stage, self.done, self.error = "Starting", 0.0, ""
        command = [sys.executable, "-P", "-m", "app.jobs", json.dumps(request, default=str)]
        paths = os.pathsep.join(filter(None, [str(_PROJECT), os.environ.get("PYTHONPATH")]))
        self._process = Popen(
            command, stdout=PIPE, stderr=STDOUT, errors="replace", env=os.environ | {"PYTHONPATH": paths}
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._listener.is_alive()

    def stop(self) -> None:
        self._process.terminate()

    def _listen(self) -> None:
        last_words = ""
        for line in self._process.stdout or ():
            if line.startswith(('{"stage"', '{"error"')):
                vars(self).update(json.loads(line))
            else:
                last_words = line.strip()
                sys.stderr.write(line)
        if self._process.wait() and not self.error:
            self.error = f"The analysis ended with status {self._process.returncode}. {last_words}"
        if self._uploads:
            self._uploads.cleanup()


def _work(out: str, keep_session: bool, inputs: list[str] | None = None, **options: Any) -> None:
    from analysis.demo import run_demo
    from analysis.options import Options
    from analysis.pipeline import analyze

    def progress(stage: str, done: float) -> None:
        print(json.dumps({"stage": stage, "done": done}), flush=True)

    if inputs is None:
        run_demo(out, progress)
    else:
        files: dict[str, Any] = {name: Path(options[name]) for name in options.keys() & {"map_file", "ranges"}}
        analyze(inputs, out, Options(**options | files), progress, keep_session)


if __name__ == "__main__":
    import signal

    from recorder.errors import InputError

    # Leaving by an exception lets the analysis remove its half-written folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("It was stopped."))
    try:
        _work(**json.loads(sys.argv[1]))
    except InputError as error:
        print(json.dumps({"error": str(error)}))
        sys.exit(_BAD_INPUT)
