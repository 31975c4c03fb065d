"""What a policy and an environment are, and what passes between them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from . import checks
from .batches import instance_means, instance_shape, per_instance, take_instances
from .errors import InputError
from .no_table import NoTable, has_table, require_table
from .pytree import (
    PyTree,
    brief_repr,
    canonical,
    float_type,
    is_traced,
    lists_as_arrays,
    map_nested,
    unchecked_replace,
)
from .soft import SoftStep
from .task import CausalModel, Task


class Choice(NamedTuple):
    """A decision. A policy whose update needs more returns its own NamedTuple with `action`.

    Attributes:
        action: An integer scalar.
        log_probabilities: `[A]`, of the distribution that the action was drawn from. With them,
            `expected_regret` can be differentiated in the policy's fields.
    """

    action: Any
    log_probabilities: Any = None


class Outcome(NamedTuple):
    """What follows an action: a context and a real reward.

    The context is an integer where there is a table of marginals, and otherwise any array or
    pytree of arrays.
    """

    context: Any
    reward: Any


def _refusing_stacks(act: Callable[..., Any]) -> Callable[..., Any]:
    """A stack with as many members as there are actions would broadcast over them in silence."""

    @functools.wraps(act)
    def checked(policy: PyTree, *args: Any, **kwargs: Any) -> Any:
        for name, rank in policy._field_ranks.items():
            if getattr(getattr(policy, name), "ndim", 0) > rank:
                raise InputError(
                    f"act takes one policy, but {type(policy).__name__}.{name} has shape "
                    f"{getattr(policy, name).shape}, which makes a stack: use simulate, or "
                    f"jax.vmap a function that makes the policy from one {name}"
                )
        return act(policy, *args, **kwargs)

    return checked


class Policy(PyTree):
    """An immutable set of hyper-parameters with pure methods, written for one run.

    A subclass declares its fields as a dataclass does, and gives `init`, `act` and `update`.
    Several `act` calls may come before their `update`s.
    """

    #: False for a policy that weights rewards by the probability with which it chose them.
    learns_from_logs: ClassVar[bool] = True
    #: True for a policy that aims at simple regret alone, and so has linear cumulative regret.
    only_explores: ClassVar[bool] = False
    #: True for a policy that stops only when it is sure of a single best action.
    identifies_best: ClassVar[bool] = False
    #: True for a policy that shares rewards among actions through their contexts, so that its
    #: regret grows with Z and not with A.
    pools_by_context: ClassVar[bool] = False
    #: The diagnostics whose first axis is the actions. A shuffled run reports them unshuffled.
    diagnostics_by_action: ClassVar[tuple[str, ...]] = ()
    # A built-in that leaves this False shares its compiled code among all tables of one size.
    _reads_nodes: ClassVar[bool] = False
    # False for a built-in that needs a setting of its own, and so is left off the frontier.
    _plays_any_table: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if inspect.isfunction(vars(cls).get("act")):
            cls.act = _refusing_stacks(cls.act)  # type: ignore[method-assign]

    def init(self, task: Task) -> Any:
        """The state before the first round: a pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define init(task)")

    def init_at_random(self, task: Task, key: Array) -> Any:
        """Optional: `init`, for a policy that draws something once for each run, as with `key`.

        Runs begin with this. The state must have the form that `init` gives.
        """
        return self.init(task)

    def act(self, state: Any, task: Task, t: Any, key: Array) -> Any:
        """The choice after `t` earlier decisions: a NamedTuple with an integer `action`."""
        raise NotImplementedError(f"{type(self).__name__} must define act(state, task, t, key)")

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        """The state after `choice.action` has led to `outcome`."""
        raise NotImplementedError(
            f"{type(self).__name__} must define update(state, task, choice, outcome)"
        )

    def absorb(self, state: Any, task: Task, counts: Array, sums: Array) -> Any:
        """Optional: `update` for fractional counts and reward sums, each `[A, Z]`."""
        raise NotImplementedError(f"{type(self).__name__} cannot learn from fractional counts")

    def soft_play(self, state: Any, task: Task, step: SoftStep) -> Any:
        """Optional: `act` for the smoothed regret, from a state that `absorb` has fed.

        It gives `[A]`, the share of the step's rounds that each action gets, as a differentiable
        function of the state. To carry something to the next step, give `(shares, memory)`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no soft play")

    def should_stop(self, state: Any, task: Task, t: Any) -> Array | bool | None:
        """Optional: whether to end the run after `t` rounds, and go by `recommend` from then on.

        It is asked before each round. None stands for a policy that never stops.
        """
        return None

    def diagnostics(self, state: Any, task: Task) -> dict[str, Array]:
        """Optional: facts about a run, by name."""
        return {}

    def recommend(self, state: Any, task: Task) -> Array | None:
        """Optional: the action believed best. None stands for the one played most."""
        return None

    def validate(self, task: Task) -> None:
        """Optional: raise `ValueError`, or warn, if the task does not suit this policy.

        It runs once, before compiling, on plain numbers. The fields of a stack of policies and
        the marginals of a batch of instances still have their leading axes. By default it asks
        the policies that this one holds.
        """
        map_nested(self, Policy, lambda held: held.validate(task))

    def _validate_against(self, env: "Environment", task: Task) -> None:
        """Warn if the truth, which `validate` is not shown, voids the policy's guarantee."""
        map_nested(self, Policy, lambda held: held._validate_against(env, task))

    def precompute_by_action(self, task: Task) -> Any:
        """Optional: costly work that all the runs of an instance share, as `task.precomputed`.

        It gives arrays whose first axis is the actions, which follow a shuffle. It runs once for
        a whole stack of policies, so it must not read a field that can be stacked. A policy that
        another one holds, or that is stepped by hand, is not asked and must do without.
        """
        return None

    def reorder_actions(self, order: Array) -> Self:
        """This policy for a task whose action `i` is the original action `order[i]`.

        By default it reorders the fields that are declared `by_action`, and asks the policies
        that this one holds.
        """
        moved = {
            name: jax.tree.map(lambda leaf: jnp.asarray(leaf)[order], getattr(self, name))
            for name in fields_by_action(self)
        }
        policy = unchecked_replace(self, **moved)
        return map_nested(policy, Policy, lambda held: held.reorder_actions(order))


def reads_nodes(policy: Policy) -> bool:
    """Whether a built-in, or one that it holds, reads the network behind a table."""
    held: list[Policy] = []
    map_nested(policy, Policy, held.append)
    return policy._reads_nodes or any(map(reads_nodes, held))


def fields_by_action(policy: Policy) -> list[str]:
    return [each.name for each in dataclasses.fields(policy) if each.metadata.get("by_action")]


class Environment(PyTree):
    """An immutable source of contexts and rewards, written for one instance.

    A subclass gives `action_means`, `noise` and `step`. If it has `marginals`, `[A, Z]`, as a
    field or a property, its context is an integer. If not, the context may be any array or pytree,
    and the policies that need the table are refused.

    It may also have `reward_range` ((0, 1) otherwise), `told_marginals`, `told_model` (a
    `CausalModel`), `action_labels`, `context_labels`, and `covariate_values` if its covariate
    is a whole number below that. In a batch, every array has the instances as leading axes, and
    `batch[index]` takes some of them.
    """

    __repr__ = brief_repr

    def __getitem__(self, index: Any) -> Self:
        return take_instances(self, index)

    def action_means(self) -> Any:
        """`[A]`, the expected reward of each action."""
        if means_move(self):
            return self.action_means_at(self.init(jax.random.key(0)))
        raise NotImplementedError(f"{type(self).__name__} must define action_means()")

    def action_means_at(self, state: Any) -> Any:
        """`[A]`, the expected rewards of a step from `state`. Define it if they move.

        Regret is then summed round by round, against each round's best action, and
        `action_means` may be left out.
        """
        return self.action_means()

    def init(self, key: Array) -> Any:
        """The state before the first round. Most environments have none."""
        return ()

    def covariate(self, state: Any) -> Any:
        """Optional: what the learner sees before it acts, as `task.covariate`: an array or pytree.

        `init` puts the first round's in the state, and each `step` the next. If the means depend
        on it, define `action_means_at` too.
        """
        return None

    def noise(self, key: Array) -> Any:
        """All the randomness of one round, drawn without knowing the action."""
        raise NotImplementedError(f"{type(self).__name__} must define noise(key)")

    def step(self, state: Any, action: Any, noise: Any) -> tuple[Any, Outcome]:
        """The next state and the outcome of `action`."""
        raise NotImplementedError(f"{type(self).__name__} must define step(state, action, noise)")

    def _least_scale(self, *, given_context: bool) -> float:
        """Twice the spread of the widest action's reward, or of its noise, in any instance.

        A smaller `scale` is known to be wrong. It is 0 where nothing is known.
        """
        return 0.0

    @classmethod
    def _stackable(cls, members: list[Self]) -> list[Self]:
        """The same environments in one form, as far as the class knows how to give them one."""
        return members


def means_move(env: Environment) -> bool:
    """Whether the environment says that its means depend on its state."""
    return type(env).action_means_at is not Environment.action_means_at


def make_task(env: Environment, *, horizon: int, told_marginals: ArrayLike | None = None) -> Task:
    """What `simulate` tells a learner in any environment, for stepping a policy by hand.

    It has the marginals if there are any, the range of the rewards and the causal model. Ties go
    to the first action.

    Example:
        ```python
        task = jaxcb.make_task(jaxcb.make_environment("asia"), horizon=100)
        state = jaxcb.make_policy("c-ucb").init(task)
        ```
    """
    return task_for(
        lists_as_arrays(env) if isinstance(env, PyTree) else env, horizon, told_marginals
    )


def task_for(env: Any, horizon: Any, told_marginals: Any = None, *, asker: str = "this") -> Task:
    """What a learner in `env` is told. For a batch, its arrays have the instances' axes.

    `asker` is named if it reads a table that `env` does not have.
    """
    if not isinstance(env, Environment):
        raise InputError(
            f"env must be a jaxcb.Environment, such as make_environment gives, got {env!r}"
        )
    if told_marginals is None:
        told_marginals = getattr(env, "told_marginals", None)
    if told_marginals is not None:
        require_table("told_marginals", env)
    if not has_table(env):
        rows = instance_means(env, instance_shape(env)).shape
        checks.whole_number("actions", rows[-1], most=checks.MAX_ACTIONS)
        marginals: Any = NoTable(np.zeros(rows, float_type()), type(env).__name__, asker)
    else:
        marginals = checks.marginals("marginals", env.marginals)  # type: ignore[attr-defined]
        if told_marginals is not None:
            marginals = checks.told_marginals(told_marginals, marginals.shape)
        rows = marginals.shape[:-1]
    given = getattr(env, "reward_range", (0.0, 1.0))
    ends: Any = tuple(given) if np.iterable(given) else ()
    if len(ends) != 2:
        raise InputError(f"reward_range must be (low, high) with low < high, got {given!r}")
    if any(np.shape(end) not in ((), rows[:-1]) for end in ends):
        raise InputError(f"reward_range must be two numbers for each instance, got {ends!r}")
    if not is_traced(ends) and np.ndim(ends[0]) + np.ndim(ends[1]):
        ends = np.broadcast_arrays(*ends)
        if all((end == end.flat[0]).all() for end in ends):
            ends = [end.flat[0] for end in ends]
    return Task(
        marginals,
        horizon,
        ends,
        _told_model(env, rows),
        covariate=_blank_covariate(env, rows[:-1]),
        covariate_values=getattr(env, "covariate_values", None),
    )


def covariate_in(env: Environment, state: Any) -> Any:
    """As arrays, none of them weakly typed, since a loop's state may keep it."""
    return jax.tree.map(lambda x: (x := jnp.asarray(x)).astype(x.dtype), env.covariate(state))


def _blank_covariate(env: Environment, shape: tuple[int, ...]) -> Any:
    """Zeros in the covariate's form, for whatever looks at a task outside a round."""
    if type(env).covariate is Environment.covariate or not inspect.ismethod(env.covariate):
        return None

    def first(one: Environment) -> Any:
        return covariate_in(one, one.init(jax.random.key(0)))

    shapes = jax.eval_shape(lambda batch: per_instance(first, batch, shape), canonical(env))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _told_model(env: Any, rows: tuple[int, ...]) -> CausalModel | None:
    if not hasattr(type(env), "told_model") and "told_model" not in vars(env):
        if (structure := getattr(env, "told_structure", None)) is None:
            return None
        listed = structure.model()
        shape = (*rows, listed.interventions.shape[-1])
        return unchecked_replace(listed, interventions=np.broadcast_to(listed.interventions, shape))
    model = per_instance(lambda one: one.told_model, env, rows[:-1])
    if not isinstance(model, CausalModel | None):
        raise InputError(
            f"{type(env).__name__}.told_model must be a jaxcb.CausalModel, as a field or a "
            f"property, got {model!r:.80}"
        )
    if model is not None and model.interventions is not None:
        shape = np.shape(model.interventions)
        if shape[:-1] != rows or (model.nodes is not None and shape[-1] != len(model.nodes)):
            raise InputError(
                f"interventions must have a row for each of the {rows[-1]} actions and a column "
                f"for each of the model's nodes, got shape {shape}"
            )
    return canonical(model)
