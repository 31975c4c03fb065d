"""The built-in policies. `jaxcb.make_policy` gives each by name."""

from ._adaptive_ts import AdaptiveTS
from ._audit_ucb import AuditUCB
from ._balancing import DynamicBalancing
from ._corral import Corral
from ._counterfactual import CounterfactualTS
from ._elimination import PhasedElimination
from ._exp4 import EXP4
from ._general_causal import GeneralCausal
from ._hac_ucb import HACUCB
from ._kl_ucb import KLUCB
from ._learn_marginals import LearnMarginals
from ._learned import Learned
from ._linear import CLTS, CLUCB
from ._linsem import LinSEMTS
from ._moss import MOSS
from ._nair import NairCUCB2
from ._parallel import ParallelBandit
from ._per_covariate import PerCovariate
from ._raps import RAPS
from ._rejects import SuccessiveRejects
from ._separating_set import SeparatingSetTS
from ._stopping import NSTS, STS, TrackAndStop
from ._subsets import ShrinkingSubsetUCB, SubsetUCB
from ._thompson import CTS, TS
from ._tsallis import CTsallis, TsallisINF
from ._ucb import CUCB, CUCB2, UCB
from ._uniform import Uniform

__all__ = [
    "CLTS",
    "CLUCB",
    "CTS",
    "CUCB",
    "CUCB2",
    "EXP4",
    "HACUCB",
    "KLUCB",
    "MOSS",
    "NSTS",
    "RAPS",
    "STS",
    "TS",
    "UCB",
    "AdaptiveTS",
    "AuditUCB",
    "CTsallis",
    "Corral",
    "CounterfactualTS",
    "DynamicBalancing",
    "GeneralCausal",
    "LearnMarginals",
    "Learned",
    "LinSEMTS",
    "NairCUCB2",
    "ParallelBandit",
    "PerCovariate",
    "PhasedElimination",
    "SeparatingSetTS",
    "ShrinkingSubsetUCB",
    "SubsetUCB",
    "SuccessiveRejects",
    "TrackAndStop",
    "TsallisINF",
    "Uniform",
]
