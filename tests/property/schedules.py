"""Schedule choosers that draw at random. Each has the form of `Capabilities.propose_schedules`."""


def chooser(mode, seed, propose):
    """`first` is the target's own choice, `proposed` any of its proposals, `free` any legal one."""
    import random

    r = random.Random(seed)

    def proposed(domain, target):
        yield r.choice(list(propose(domain, target)))

    return {"first": propose, "proposed": proposed, "free": proposed}[mode]
