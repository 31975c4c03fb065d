"""What each built-in plays on. The last release imports this too, so it uses public names."""

import jaxcb

# By the start of a policy's name: an environment of its own kind, and the options of a small one.
_SETTINGS = {
    ("parallel",): ("parallel", {"causes": 3}),
    ("linsem",): ("random-linear-sem", {"instances": 2}),
    ("subset", "shrinking", "raps"): ("random-graph", {"nodes": 4, "instances": 2}),
    ("per-covariate", "counterfactual"): ("casino", {}),
}


def environment_for(policy, small=False):
    """One that a built-in policy can play: of the default size, or a small batch."""
    for starts, (name, options) in _SETTINGS.items():
        if policy.startswith(starts):
            return jaxcb.make_environment(name, **(options if small else {}))
    if small:
        return jaxcb.make_environment("random-non-benign", actions=6, contexts=3, instances=2)
    return jaxcb.make_environment("paper-worst-case")


def plays_tables(policy):
    """Whether it plays any table of marginals."""
    return not any(map(policy.startswith, _SETTINGS))
