"""The peak memory of a process together with all that it starts."""

import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

_EVERY_S = 0.1


class PeakMemory:
    """The largest sum of the living processes' own peaks, so a spike between two looks counts too."""

    def __init__(self, pid: int) -> None:
        self.gigabytes, self._process = 0.0, psutil.Process(pid)
        self._ended, self._watcher = threading.Event(), threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watcher.join()

    def _watch(self) -> None:
        while not self._ended.wait(_EVERY_S):
            with suppress(psutil.Error, OSError):
                family = [self._process, *self._process.children(recursive=True)]
                status = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in family)
                kibibytes = sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status)))
                self.gigabytes = max(self.gigabytes, kibibytes * 1024 / 1e9)
