"""The name of each class of policy."""

import importlib

from .._core.contracts import Policy

# Classes are named, not imported, because meta-policies import this module.
_CLASS_NAMES = {
    "ucb": "UCB",
    "c-ucb": "CUCB",
    "c-ucb-2": "CUCB2",
    "hac-ucb": "HACUCB",
    "corral": "Corral",
    "adaptive-ts": "AdaptiveTS",
    "c-ucb-2-nair": "NairCUCB2",
    "uniform": "Uniform",
    "kl-ucb": "KLUCB",
    "moss": "MOSS",
    "ts": "TS",
    "c-ts": "CTS",
    "cl-ucb": "CLUCB",
    "cl-ts": "CLTS",
    "separating-set-ts": "SeparatingSetTS",
    "phased-elimination": "PhasedElimination",
    "exp4": "EXP4",
    "dynamic-balancing": "DynamicBalancing",
    "parallel-bandit": "ParallelBandit",
    "general-causal": "GeneralCausal",
    "successive-rejects": "SuccessiveRejects",
    "learned": "Learned",
    "audit-ucb": "AuditUCB",
    "tsallis-inf": "TsallisINF",
    "c-tsallis": "CTsallis",
    "learn-marginals": "LearnMarginals",
    "linsem-ts": "LinSEMTS",
    "subset-ucb": "SubsetUCB",
    "shrinking-subset-ucb": "ShrinkingSubsetUCB",
    "raps": "RAPS",
    "per-covariate": "PerCovariate",
    "counterfactual-ts": "CounterfactualTS",
    "track-and-stop": "TrackAndStop",
    "nsts": "NSTS",
    "sts": "STS",
}


def built_in_policies() -> dict[str, type[Policy]]:
    """Each built-in policy's class, by name."""
    package = importlib.import_module("jaxcb.policies")
    return {name: getattr(package, attribute) for name, attribute in _CLASS_NAMES.items()}


def class_name(kind: type) -> str:
    """The built-in name, or `module:Class`."""
    built_in = {value: key for key, value in built_in_policies().items()}
    return built_in.get(kind, f"{kind.__module__}:{kind.__name__}")
