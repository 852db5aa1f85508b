"""Submitting work, while keeping the host from running far ahead of the device.

Until a submission has run, it holds its command buffers and a copy of all that was uploaded for it.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from stepwell.backends.webgpu import native

MOST_PENDING, MOST_PENDING_BYTES = 32, 256 << 20


class Submissions:
    def __init__(self, gpu: Any) -> None:
        self.gpu = gpu
        self.uploaded = 0
        self.pending = deque[tuple[int, int]]()
        """The number of each that may not have run yet, and the bytes uploaded by then."""

    def upload(self, buffer: Any, start: int, data: Any) -> None:
        """The data goes with the next submission."""
        self.gpu.queue.write_buffer(buffer, start, data)
        self.uploaded += data.nbytes

    def submit(self, *encoders: Any) -> None:
        pending = self.pending
        pending.append((native.submit(self.gpu.queue, encoders), self.uploaded))
        while len(pending) > MOST_PENDING or self.uploaded - pending[0][1] > MOST_PENDING_BYTES:
            native.wait(self.gpu, pending.popleft()[0])
