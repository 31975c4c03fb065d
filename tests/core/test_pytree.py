import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.policies import HACUCB, UCB
from tests import users


def test_classes_with_the_same_fields_never_share_compiled_code():
    value = jax.jit(lambda policy: policy.weight * policy.number)
    for number in range(30):
        kind = type(
            "Twin", (jaxcb.Policy,), {"__annotations__": {"weight": float}, "number": number}
        )
        assert value(kind(1.0)) == number


def test_a_gradient_is_not_checked_as_a_policy():
    assert jax.grad(lambda policy: -3 * policy.delta)(UCB(delta=0.1)).delta == -3


def test_real_fields_are_traced_and_the_rest_are_static():
    @dataclasses.dataclass(frozen=True)
    class Mixed(jaxcb.Policy):
        rate: "float | None" = 1
        rounds: "int" = 2
        mode: str = "fast"
        table: jax.Array = jaxcb.field(default=3.0, ndim=1)
        fixed: float = jaxcb.field(default=4.0, static=True)

    assert jax.tree.leaves(Mixed()) == [1, 3.0]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_may_name_what_is_not_defined():
    class Early(users.Optimist):
        rate: float | Array = 1.0  # noqa: F821
        other: Early | None = None  # noqa: F821

    class Later(Early):
        rate = 2.0

    assert Later._field_ranks["rate"] == 0
    assert Later._static_fields == ()
    policies = [{"name": Later(), "rate": [1.0, 3.0]}]
    given = {"runs": 1, "horizons": 5, "environments": ["paper-worst-case"], "policies": policies}
    assert sweeps.dry_run(given).cells == 2


def test_policies_and_tables_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        UCB().delta = 0.1
    means = np.zeros((1, 1))
    env = jaxcb.TabularEnvironment([[1]], means)
    means[0, 0] = 9
    assert env.means[0, 0] == 0
    with pytest.raises(ValueError, match="read-only"):
        env.means[0, 0] = 9


def test_a_stack_names_what_cannot_be_stacked():
    with pytest.raises(ValueError, match="trust_marginals"):
        jaxcb.stack([HACUCB(), HACUCB(trust_marginals=True)])
    with pytest.raises(ValueError, match="its class"):
        jaxcb.stack([UCB(), HACUCB()])
    with pytest.raises(ValueError, match="one shape"):
        jaxcb.stack([users.Scores(jnp.zeros(2)), users.Scores(jnp.ones(3))])
