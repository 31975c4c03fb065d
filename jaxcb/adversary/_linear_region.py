"""The weights and biases of a linear model's graph, as the parameters of a function."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from .._core import checks
from .._core.batches import instance_shape
from .._core.errors import InputError
from .._core.pytree import is_traced
from ..environments._linear_sem import LinearSEM
from ._function_region import FunctionRegion, function_region


def linear_region(
    env: LinearSEM, weight_range: tuple[float, float] | None, radius: float | None
) -> FunctionRegion:
    """Its parameters are the entries of each of the four arrays that an action can bring in."""
    if type(env) is not LinearSEM:
        raise InputError(f"env must be a LinearSEM, got {type(env).__name__}")
    if shape := instance_shape(env := env.replace()):
        raise InputError(f"the linear model must be one instance, got a batch of shape {shape}")
    least, most = (-1.0, 1.0) if radius is None else (-np.inf, np.inf)
    if weight_range is not None:
        ends = checks.real_array("weight_range", weight_range)
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise InputError(
                f"weight_range must be (low, high) with low <= high, got {weight_range!r}"
            )
        least, most = ends
    reach = np.inf if radius is None else checks.one_number("radius", radius, 0)
    edges, is_intervenable = env.parents != 0, np.isin(range(len(env.bias)), env.intervenable)
    searched = {
        "weights": edges,
        "bias": np.ones_like(is_intervenable),
        "intervened_weights": edges & is_intervenable[:, None],
        "intervened_bias": is_intervenable,
    }
    low, high = {}, {}
    for name, is_searched in searched.items():
        own = getattr(env, name)
        lower, upper = np.maximum(own - reach, least), np.minimum(own + reach, most)
        is_far = is_searched & (lower > upper)
        checks.refuse_where(name, own, is_far, "lie within radius of weight_range")
        low[name], high[name] = lower[is_searched], upper[is_searched]

    def filled(name: str, entries: Any) -> Any:
        own, places = getattr(env, name), np.nonzero(searched[name])
        if is_traced(entries):
            return jnp.asarray(own).at[places].set(entries)
        own = own.copy()
        # The entries have been rounded to JAX's precision, which may pass a limit.
        own[places] = np.clip(np.asarray(entries, np.float64), low[name], high[name])
        return own

    def build(parameters: dict[str, Any]) -> LinearSEM:
        arrays = {name: filled(name, entries) for name, entries in parameters.items()}
        return env.replace(**arrays, parents=env.parents)

    return function_region(build, low, high)
