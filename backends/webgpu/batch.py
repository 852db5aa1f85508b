"""A run of launches and copies, recorded into one command buffer and submitted once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import wgpu

from stepwell.backends import plan
from stepwell.backends.gpu.device import Command
from stepwell.backends.webgpu import native
from stepwell.backends.webgpu.printer import Shader

if TYPE_CHECKING:
    from stepwell.backends.webgpu.runtime import WebGpuDevice

SLOT_BYTES = 256
"""The room for one launch's scalars in a uniform buffer: the alignment of a dynamic offset."""
GROUPS_KEPT = 32


@dataclass(frozen=True)
class Compiled:
    """What the driver has made of a source."""

    pipeline: Any
    layout: Any


class Pipeline(NamedTuple):
    """A kernel that is ready to launch."""

    compiled: Compiled
    shader: Shader


class _Site:
    """A launch in the plan, and the bind groups that it has used."""

    __slots__ = ("groups", "key", "memories", "pipeline", "raw", "x", "y")

    def __init__(self, pipeline: Pipeline, step: plan.Launch) -> None:
        self.pipeline, self.raw = pipeline, native.handle(pipeline.compiled.pipeline)
        self.x, self.y = pipeline.shader["workgroups"]
        self.memories = [view["memory"] for view in step["buffers"]]
        self.key = itemgetter(*self.memories)
        self.groups: dict[object, tuple[Any, Any]] = {}
        """By `key`. A handle is never reused, so an entry cannot go stale."""


class Batch:
    """An `Action`."""

    def __init__(
        self, device: WebGpuDevice, pipelines: Sequence[Pipeline], commands: list[Command]
    ) -> None:
        self.device = device
        sites: dict[int, _Site] = {}
        slots: dict[tuple[tuple[int, int], ...], int] = {}
        items: list[tuple[_Site, int, Any] | plan.Copy] = []
        for step, scalars in commands:
            if step["op"] == "copy":
                items.append(step)
                continue
            if id(step) not in sites:
                sites[id(step)] = _Site(pipelines[step["kernel"]], step)
            if scalars:
                slot = slots.setdefault(tuple(scalars), len(slots))
                items.append((sites[id(step)], 1, [slot * SLOT_BYTES]))
            else:
                items.append((sites[id(step)], 0, native.NO_OFFSETS))
        self.parts: list[tuple[bool, list[Any]]] = [
            (is_pass, list(part))
            for is_pass, part in groupby(items, lambda item: isinstance(item, tuple))
        ]
        self.slots = list(slots)
        self.inputs = sorted({number for slot in slots for number, _ in slot})
        self.written: list[int] | None = None
        """The values of the scalars in `inputs`, when `uniform` was last filled."""
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        self.uniform = device.create_buffer(len(slots) * SLOT_BYTES, usage) if slots else None

    def __call__(self, handles: list[int], scalars: list[int]) -> None:
        device, stopwatch = self.device, self.device.stopwatch
        if self.slots:
            self.write_scalars(scalars)
        parts = self.parts
        if stopwatch is not None and stopwatch.each_launch:
            for is_pass, part in parts:
                for item in part:
                    name = item[0].pipeline.shader["name"] if is_pass else "copy"
                    with device.recording(name) as encoder:
                        self.record(encoder, is_pass, [item], handles)
            return
        with device.recording("batch") as encoder:
            for is_pass, part in parts:
                self.record(encoder, is_pass, part, handles)

    def write_scalars(self, scalars: list[int]) -> None:
        values = [scalars[number] for number in self.inputs]
        if values != self.written:
            table = np.zeros((len(self.slots), SLOT_BYTES // 4), np.int32)
            for row, slot in zip(table, self.slots, strict=True):
                row[: len(slot)] = [scalars[number] + addend for number, addend in slot]
            self.device.submissions.upload(self.uniform, 0, table)
            self.written = values

    def record(self, encoder: Any, is_pass: bool, items: list[Any], handles: list[int]) -> None:
        if not is_pass:
            for step in items:
                source, target = (handles[step[end]["memory"]] for end in ("source", "target"))
                pages = self.device.pages(source, step["source"]["bytes"])
                for (page, _, size), into in zip(pages, self.device.memories[target], strict=False):
                    encoder.copy_buffer_to_buffer(page, 0, into, 0, size)
            return
        compute = encoder.begin_compute_pass()
        raw = native.handle(compute)
        for site, count, offsets in items:
            group = site.groups.get(site.key(handles)) or self.bind(site, handles)
            native.set_pipeline(raw, site.raw)
            native.set_bind_group(raw, 0, group[0], count, offsets)
            native.dispatch(raw, site.x, site.y, 1)
        compute.end()

    def bind(self, site: _Site, handles: list[int]) -> tuple[Any, Any]:
        resources = []
        for binding in site.pipeline.shader["bindings"]:
            pages = self.device.memories[handles[site.memories[binding["buffer"]]]]
            resources.append({"buffer": pages[binding["page"]], "size": binding["bytes"]})
        if site.pipeline.shader["scalars"]:
            resources.append({"buffer": self.uniform, "size": SLOT_BYTES})
        entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
        layout = site.pipeline.compiled.layout
        group = self.device.gpu.create_bind_group(layout=layout, entries=entries)
        if len(site.groups) == GROUPS_KEPT:
            del site.groups[next(iter(site.groups))]
        site.groups[site.key(handles)] = entry = (native.handle(group), group)
        return entry
