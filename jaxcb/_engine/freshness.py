"""Tracing users' code as it stands now, whatever JAX remembers of it."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from .._backends.digest import Identity, identity
from .._core.jaxprs import called, equations, inner_jaxprs, is_from_a_library

_OUR_PACKAGES = ("jaxcb", "builtins")
# Hashes, which keep nothing of a user's alive. A collision costs only time.
_CALLS_WITH_INNER_TRACES: set[int] = set()
_CACHE_KEY = jax.make_user_context()


def fresh_trace(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """The closed jaxpr, and the shapes of the results."""
    # A card's default product is TF32, which flips near-ties before an arg-max.
    precision = jax.default_matmul_precision.value or "highest"
    call = hash((getattr(function, "__code__", None), jax.tree.structure(arguments)))
    with jax.default_matmul_precision(precision), jax.disable_jit(False), _with_own_lines():
        is_shut_out = call in _CALLS_WITH_INNER_TRACES
        closed, results = _trace_anew(function, arguments, is_shut_out)
        if has_inner_traces := _has_users_traces(closed):
            _CALLS_WITH_INNER_TRACES.add(call)
        if _forget_conversions(closed) or (has_inner_traces and not is_shut_out):
            closed, results = _trace_anew(function, arguments, has_inner_traces)
            _forget_conversions(closed)
    # A constant may be a view of an array that the user will edit.
    constants = [each.copy() if isinstance(each, np.ndarray) else each for each in closed.consts]
    return ClosedJaxpr(closed.jaxpr, constants), shapes_of(results)


@contextlib.contextmanager
def _with_own_lines() -> Iterator[None]:
    """In a derivative's rule, JAX would give every equation the line of the call that it is for."""
    no_stack: Any = ()
    context = source_info_util.user_context(no_stack)
    context.__enter__()
    try:
        yield
    finally:
        context.__exit__(None, None, None)


def _trace_anew(
    function: Callable[..., Any], arguments: tuple[Any, ...], shuts_out_cache: bool
) -> tuple[Any, Any]:
    with _CACHE_KEY(object()) if shuts_out_cache else contextlib.nullcontext():
        # JAX would answer from its cache for a function that it has seen.
        return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)


def _has_users_traces(closed: ClosedJaxpr) -> bool:
    """Whether it holds a user's jitted function, or the body of a loop or a branch.

    JAX keeps those, though a global that they read may change. Shutting that cache out triples a
    trace's cost.
    """
    inner = (each for equation in equations(closed.jaxpr) for each in inner_jaxprs(equation))
    return not all(map(is_from_a_library, inner))


def _forget_conversions(closed: ClosedJaxpr) -> bool:
    """Make JAX convert each 64-bit NumPy array of this trace again. False if there is none.

    It reuses a 32-bit copy for as long as anything holds that, whatever has become of the array,
    and has no call to forget one. So it is told that the copy has died.
    """
    copies = [
        each
        for each in _constants(closed)
        # A view's base is the array itself, which JAX also refers to.
        if isinstance(each, np.ndarray) and not weakref.getweakrefcount(each.base)
    ]
    references = {id(ref): ref for each in copies for ref in weakref.getweakrefs(each)}
    found = [ref for ref in references.values() if ref.__callback__ is not None]
    for reference in found:
        reference.__callback__(reference)
    return bool(found)


def _constants(closed: ClosedJaxpr) -> Iterator[object]:
    yield from closed.consts
    atoms = list(closed.jaxpr.outvars)
    for equation in equations(closed.jaxpr):
        atoms += equation.invars
        atoms += [atom for inner in inner_jaxprs(equation) for atom in inner.outvars]
        if body := called(equation):
            yield from body.consts
    yield from (atom.val for atom in atoms if isinstance(atom, Literal))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Program:
    """A function as it stood when it was traced, to be an argument of a jitted one.

    That is then traced again once users' code computes otherwise, which JAX would not notice.

    Attributes:
        identity: None if it reaches no user's code, and so cannot change.
    """

    function: Callable[..., Any] | None
    identity: Identity | None = None
    closed: ClosedJaxpr | None = dataclasses.field(default=None, compare=False)
    form: Any = None

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> "Program":
        """What a function, which may be a user's, computes now."""
        closed, results = fresh_trace(function, *shapes_of(arguments))
        return cls(None, identity([closed]), closed, jax.tree.structure(results))

    def in_force(self) -> contextlib.AbstractContextManager[Any]:
        """For calling the same code directly: JAX then reuses nothing from before it changed."""
        if self.closed is None or not _has_users_traces(self.closed):
            return contextlib.nullcontext()
        return _CACHE_KEY(self.identity)

    @property
    def constants(self) -> Sequence[Any]:
        return () if self.closed is None else self.closed.consts

    def __call__(self, *arguments: Any) -> Any:
        if self.closed is None:
            assert self.function is not None
            return self.function(*arguments)
        return jax.tree.unflatten(self.form, jaxpr_as_fun(self.closed)(*jax.tree.leaves(arguments)))


def program_of(function: Callable[..., Any], *arguments: Any) -> Program:
    """What `function` computes now, with the users' policies and environments in `arguments`."""
    if is_ours(jax.tree.structure(arguments)):
        return Program(function)
    return Program.of(function, *arguments)


def cached_if_ours(*trees: Any) -> contextlib.AbstractContextManager[Any]:
    """Lets JAX's cache serve calls that reach no user's code, even in a trace that shuts it out."""
    return _CACHE_KEY(None) if is_ours(jax.tree.structure(trees)) else contextlib.nullcontext()


def shapes_of(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def is_ours(form: Any) -> bool:
    """Whether a tree holds no class, function or other object of a user's."""
    if (node := form.node_data()) is None:
        return True
    kind, static = node
    values = jax.tree.leaves(None if static is kind else static)
    return (
        all(
            each.__module__.partition(".")[0] in _OUR_PACKAGES
            for each in (kind, *map(type, values))
        )
        and not any(map(callable, values))
        and all(map(is_ours, form.children()))
    )
