"""Schedule choosers that draw at random. Each has the form of `Capabilities.propose_schedules`."""

import contextlib
import math
import random
from dataclasses import fields, replace

from stepwell.dialects.kernel.schedule import Epilogue, Factors, Schedule, Stage
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.schedule.trips import rough_bound
from stepwell.passes.sizes import ceil_div, round_up
from stepwell.passes.tiling import legality

NUMBERS = {
    "serial": (1, 2, 3, 7),
    "unroll": (1, 2, 3),
    "subgroup": (1, 2, 4),
    "register": (1, 2, 3, 4),
    "lane": (1, 2, 4, 8, 32, 64),
    "vector": (1, 2, 4, 8),
    "streams": (1, 2, 3, 4),
    "padding": (0, 1, 4, 8),
    "block": (0, 1, 3),
    "depth": (1, 2, 3, 4),
    "resident": (0, 1, 2),
}


def chooser(mode, seed, propose):
    """`proposed` takes any of the target's proposals, and `free` wanders among legal schedules."""
    r = random.Random(seed)

    def choose(domain, target):
        schedule = r.choice(list(propose(domain, target)))
        legality.check(domain, schedule, target)
        if mode == "free" and domain.extents:
            schedule = _wander(r, domain, target, schedule)
        yield schedule
        yield from propose(domain, target)  # In case its loops are too long for the target.

    return choose


def _wander(r, domain, target, proposal):
    """Makes random changes to a proposal or to the plainest schedule, and keeps the legal ones."""
    plain = Schedule(tuple(Factors(serial=x.serial * x.step) for x in proposal.axes))
    if not domain.colliding:
        plain = Schedule((Factors(),) * len(domain.extents))
    is_matrix = proposal.instruction.endswith("mma")
    schedule = proposal if r.random() < (0.8 if is_matrix else 0.4) else plain
    most_held, most_steps = max(_held(proposal), 32), max(_steps(domain, proposal), 100)
    for _ in range(40):
        candidate = _changed(r, domain, schedule, "axes" if r.random() < 0.5 else None)
        with contextlib.suppress(legality.IllegalScheduleError):
            legality.check(domain, candidate, target)
            is_brief = _steps(domain, candidate) <= max(_steps(domain, schedule), most_steps)
            is_brief &= _padded(domain, candidate) <= max(2 * _padded(domain, proposal), 2**16)
            schedule = candidate if is_brief and _held(candidate) <= most_held else schedule
    # A GPU's thread is slow when it is interpreted.
    is_slow = target.has_threads and _steps(domain, schedule) > 2 * most_steps
    return proposal if is_slow or rough_bound(domain, schedule) > target.max_trips else schedule


def _held(schedule):
    """Roughly, the size of the code."""
    return math.prod(x.step // x.threads for x in schedule.axes)


def _padded(domain, schedule):
    """The size of the domain in whole steps."""
    return math.prod(map(round_up, domain.extents, (x.step for x in schedule.axes)))


def _steps(domain, schedule):
    """Roughly, how many elements a thread goes through."""
    covered = [
        min(x.serial * x.step, n) if axis in domain.parallel else n
        for axis, (x, n) in enumerate(zip(schedule.axes, domain.extents, strict=True))
    ]
    parts = [(schedule.axes, range(len(covered))), *((x.copy, x.order) for x in schedule.stages)]
    parts += [(schedule.epilogue.axes, schedule.epilogue.minor)]
    return max(math.prod(ceil_div(covered[a], axes[a].threads) for a in own) for axes, own in parts)


def _changed(r, domain, x, name=None):
    """A schedule, or a part of one, with one field drawn again."""
    name = name or r.choice(fields(x)).name
    old, axes = getattr(x, name), range(len(domain.extents))
    if name in NUMBERS:
        new = r.choice(NUMBERS[name])
    elif isinstance(old, bool):
        new = not old
    elif name == "instruction":
        new = r.choice(["none", "outer", "outer", "mma"])
    elif name in ("order", "minor", "span"):
        among = getattr(x, "order", ()) or (domain.parallel if name == "order" else axes)
        among = axes if name == "minor" and isinstance(x, Schedule) else among
        new = tuple(r.sample(among, len(among) if name == "order" else r.randint(0, len(among))))
    elif name == "epilogue":
        fresh = Epilogue((Factors(),) * len(axes), tuple(domain.parallel[-2:]))
        new = r.choice([Epilogue(), _changed(r, domain, old)]) if old.axes else fresh
    elif name == "stages" and (not old or r.random() < 0.3):
        new = old[1:] if old and r.random() < 0.5 else (*old, _stage(r, domain, x))
    elif name == "value":
        return x
    else:
        at = r.randrange(len(old))
        new = (*old[:at], _changed(r, domain, old[at]), *old[at + 1 :])
    return replace(x, **{name: new})


def _stage(r, domain, schedule):
    """Most often, that of a contraction's factor."""
    factors = [side.position for x in domain.products for side in (x.lhs, x.rhs)]
    position = r.choice(
        [*factors * 2, r.choice([i for i, x in enumerate(domain.ops) if x.results])]
    )
    own = axes_of(domain.ops[position].results[0])
    whole = [
        replace(x, serial=1, unroll=1, register=x.register * x.unroll) if a in own else Factors()
        for a, x in enumerate(schedule.axes)
    ]
    copy = r.choice([whole, whole, [Factors()] * len(whole)])
    return Stage(position, tuple(copy), own, depth=r.choice([1, 1, 2]))
