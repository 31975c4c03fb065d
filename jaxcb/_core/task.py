"""What the learner is told."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from . import checks
from .errors import InputError
from .no_table import NoTable, table_needed
from .pytree import PyTree, brief_repr, field, float_type, is_traced, settle, unchecked_replace


class CausalModel(PyTree):
    """What a learner may be told of how its actions work. An environment's `told_model` is one.

    Every part is optional. To give likelihoods, subclass it with the fields that they need.
    Policies read it through their `Task`, which follows a shuffle of the actions.

    Attributes:
        graph: A `jaxcb.causal.CausalGraph`.
        nodes: The names of the columns of `interventions`. Where the context is a vector of
            nodes' values, those nodes come first, in its order.
        interventions: `[A, N]`, what each action does to each node. The built-in models hold the
            number of the state that is set, or -1 for a node that is left alone.
        node_sizes: The number of states of each of the context's nodes, if they are discrete.

    Example:
        A linear structural model, whose actions are soft interventions that shift one node.

        ```python
        import jax.numpy as jnp


        class Shifts(jaxcb.CausalModel):
            edges: jax.Array  # X = edges @ X + shift + noise

            def draw_context(self, action, key):
                inputs = self.interventions[action] + jax.random.normal(key, (3,))
                return inputs + self.edges @ (inputs + self.edges @ inputs)

            def log_likelihood(self, x):  # [A]
                return jax.scipy.stats.norm.logpdf(x - self.edges @ x, self.interventions).sum(1)


        class Linear(jaxcb.Environment):
            told_model: Shifts
            weights: jax.Array

            reward_range = (-jnp.inf, jnp.inf)

            def action_means(self):
                effects = jnp.linalg.solve(jnp.eye(3) - self.told_model.edges.T, self.weights)
                return self.told_model.interventions @ effects

            def noise(self, key):
                return key

            def step(self, state, action, key):
                x = self.told_model.draw_context(action, key)
                return state, jaxcb.Outcome(x, self.weights @ x)


        edges = jnp.array([[0, 0, 0], [0.5, 0, 0], [1, -1, 0]])
        shifts = Shifts(edges, interventions=jnp.eye(4, 3, -1) / 2)
        env = Linear(shifts, jnp.array([0.2, 0.2, 0.4]))
        jaxcb.testing.check_environment(env)
        print(jaxcb.simulate("general-causal", env, horizon=1000, runs=64).chance_of_best)
        ```
    """

    _: dataclasses.KW_ONLY
    graph: Any = field(default=None, static=True)
    nodes: Any = field(default=None, static=True)
    interventions: Any = None
    node_sizes: Any = field(default=None, static=True)

    def __post_init__(self) -> None:
        if self.nodes is not None:
            if not hasattr(self.nodes, "__len__"):
                raise InputError(f"nodes must be a list of names, got {self.nodes!r}")
            settle(self, nodes=checks.labels("nodes", self.nodes, len(self.nodes)))
        if isinstance(self.interventions, list | tuple):
            numeric: Any = jnp if is_traced(self.interventions) else np
            settle(self, interventions=numeric.asarray(self.interventions))

    def log_likelihood(self, context: Any) -> Array:
        """Optional: `[A]`, the log probability or density of one context under each action."""
        raise InputError(
            f"the policy needs the likelihood of a context, and {type(self).__name__} does not "
            "define log_likelihood(context)"
        )

    def node_values(self, context: Array) -> Array:
        """The value of each of the context's nodes. By default the context is that array."""
        return context

    def draw_context(self, action: Any, key: Array) -> Any:
        """Optional: one context from the law that `log_likelihood` gives for `action`."""
        raise InputError(
            f"the policy needs to draw contexts, and {type(self).__name__} does not define "
            "draw_context(action, key)"
        )


class Task(PyTree):
    """All that the learner is told. It may differ from the truth.

    Attributes:
        marginals: `[A, Z]`, P(context | action). Without `has_table`, reading them is an error.
        horizon: The number of rounds, an int32 scalar. It is traced, so it cannot size an array.
        reward_range: The least and greatest reward, infinite where rewards are unbounded.
        model: The environment's `told_model`, if it has one. It keeps its own order of actions.
        model_order: Under a shuffle, this task's action `i` is the model's `model_order[i]`.
        tie_order: `[A]`, the actions in this run's order of preference, or None for the plain one.
        tie_ranks: `[A]`, each action's place in that order.
        precomputed: What the policy's `precompute_by_action` gave, or None if it was not asked.
        retired: `[A]`, true for the actions that a live campaign has retired, or None if there
            are none. `best_action` passes over them.
        covariate: What the environment shows before this round's action, or None. `update` is given
            that of the round that it learns from.
        covariate_values: If the covariate is known to be a whole number, how many values it has.
    """

    marginals: Any
    horizon: Any
    reward_range: tuple[Any, Any] = (0.0, 1.0)
    model: Any = None
    model_order: Any = None
    precomputed: Any = None
    tie_order: Any = None
    tie_ranks: Any = None
    retired: Any = None
    covariate: Any = None
    covariate_values: int | None = None

    __repr__ = brief_repr

    def __post_init__(self) -> None:
        horizon = self.horizon
        if not is_traced(horizon):
            horizon = checks.whole_number("horizon", horizon, most=checks.MAX_HORIZON)
        low, high = checks.reward_range(self.reward_range)
        if self.covariate_values is not None:
            settle(
                self,
                covariate_values=checks.whole_number("covariate_values", self.covariate_values),
            )
        if self.has_table:
            marginals = checks.marginals("marginals", self.marginals)
            settle(self, marginals=_on_device(marginals, float_type()))
        settle(
            self,
            horizon=_on_device(horizon, np.int32),
            reward_range=(_on_device(low, float_type()), _on_device(high, float_type())),
        )

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self._rows[-1]

    @property
    def dtype(self) -> np.dtype:
        """The type of its real numbers, for a policy's state: float32, or float64 in x64 mode."""
        return (self._table.rows if isinstance(self._table, NoTable) else self._table).dtype

    @property
    def instance_shape(self) -> tuple[int, ...]:
        """The leading axes of a batch's task. Inside a run there are none."""
        return self._rows[:-1]

    @property
    def contexts(self) -> int:
        """The number of contexts. Without `has_table` it is an error."""
        return int(self.marginals.shape[-1])

    @property
    def has_table(self) -> bool:
        """Whether there are marginals. If not, a context may be any array or pytree."""
        return not isinstance(self._table, NoTable)

    @property
    def graph(self) -> Any:
        """The model's graph, or None."""
        return None if self.model is None else self.model.graph

    @property
    def interventions(self) -> Any:
        """`[A, N]`, what each action does to each of `model.nodes`, or None."""
        if self.model is None or self.model.interventions is None:
            return None
        return self._in_order(self.model.interventions)

    def node_values(self, context: Array) -> Array:
        """The number of each context node's state, whether a network has a table or not."""
        if self.model is None:
            raise InputError("node_values needs an environment that is made from a network")
        return self.model.node_values(context)

    def in_turn(self, turn: Any) -> Array:
        """The action for a turn of a forced rotation, which goes by the order of preference."""
        place = jnp.asarray(turn).astype(jnp.int32) % self.actions
        if self.tie_order is None:
            return place
        return jax.lax.dynamic_index_in_dim(self.tie_order, place, 0, False)

    def log_likelihood(self, context: Any) -> Array:
        """`[A]`, log P(context | action), from the table if there is one, or else the model."""
        if self.has_table:
            return jax.lax.dynamic_index_in_dim(jnp.log(self.marginals).T, context, keepdims=False)
        values = jnp.asarray(self._told_model().log_likelihood(context), self.dtype)
        if values.shape != (self.actions,):
            raise InputError(
                f"{type(self.model).__name__}.log_likelihood must give one number per action, "
                f"shape ({self.actions},), got {values.shape}"
            )
        return self._in_order(values)

    def draw_context(self, action: Any, key: Array) -> Any:
        """An imagined context of `action`, from the law that `log_likelihood` gives."""
        if self.has_table:
            return jax.random.categorical(key, jnp.log(self.marginals)[action])
        original = action if self.model_order is None else jnp.asarray(self.model_order)[action]
        return self._told_model().draw_context(original, key)

    def reorder_actions(self, order: Any) -> Self:
        """The task whose action `i` is this one's action `order[i]`."""
        precomputed = jax.tree.map(lambda leaf: jnp.asarray(leaf)[order], self.precomputed)
        task = unchecked_replace(self, precomputed=precomputed)
        if self.has_table:
            task = unchecked_replace(task, marginals=jnp.asarray(self.marginals)[order])
        if self.model is not None:
            combined = order if self.model_order is None else jnp.asarray(self.model_order)[order]
            task = unchecked_replace(task, model_order=combined)
        if self.retired is not None:
            task = unchecked_replace(task, retired=jnp.asarray(self.retired)[order])
        if self.tie_order is not None:
            ranks = jnp.asarray(self.tie_ranks)[order]
            task = unchecked_replace(task, tie_order=_inverse(ranks), tie_ranks=ranks)
        return task

    @property
    def _table(self) -> Any:
        return vars(self)["marginals"]

    @property
    def _rows(self) -> tuple[int, ...]:
        # Not by `has_table`: a guard takes a rule that asks for that to know its contexts' form.
        table = self._table
        return table.rows.shape if isinstance(table, NoTable) else table.shape[:-1]

    def _in_order(self, values: Any) -> Any:
        return values if self.model_order is None else jnp.asarray(values)[self.model_order]

    def _told_model(self) -> CausalModel:
        if self.model is None:
            raise InputError(
                f"{self._table.asker} needs the law of the context under each action, and "
                f"{self._table.environment} has neither marginals nor a told_model"
            )
        return self.model


def _marginals(task: Task) -> Array:
    if not task.has_table:
        raise table_needed(task._table.asker, task._table.environment)
    return task._table


# Set after the class is made, or the dataclass would take it for the field's default.
Task.marginals = property(_marginals, lambda task, table: settle(task, marginals=table))


def with_no_table(task: Task, **changes: object) -> Task:
    """A task that has no marginals, with other fields for its `NoTable`."""
    return unchecked_replace(task, marginals=task._table.replace(**changes))


def with_tie_order(task: Task, order: Array) -> Task:
    return unchecked_replace(task, tie_order=order, tie_ranks=_inverse(order))


def _inverse(order: Array) -> Array:
    """The permutation that undoes `order`."""
    places = jnp.arange(len(order), dtype=jnp.int32)
    return jnp.zeros_like(places).at[order].set(places, unique_indices=True)


def _on_device(value: Any, dtype: Any) -> Array:
    if is_traced(value):
        return jnp.asarray(value, dtype)
    return jax.device_put(np.asarray(value, dtype))
