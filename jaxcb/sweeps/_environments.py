"""The environment at each point of a spec's table: what it is, and how a worker gets it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._core import names
from .._core.batches import instance_shape, take_instances
from .._core.contracts import Environment
from .._core.errors import InputError
from .._core.stacks import without_labels
from ..environments._files import load_environment
from ..environments._naming import MAKERS, make_environment, options_of
from ._digests import digest
from ._entries import Entry, Point, draws_instances, labelled, value_text
from ._spec import beside, combinations, plain


def environment_points(entry: Entry, folder: Path) -> Iterator[Point]:
    table = entry.table
    if table.is_file or isinstance(table.subject, Environment):
        yield _given_environment(entry, folder)
        return
    parameters = options_of(table.subject)
    for options in combinations(entry.options):
        spelled = {key: value_text(options[key]) for key in sorted(options)}
        chosen = {
            k: text for k, text in spelled.items() if text != value_text(parameters[k].default)
        }
        name = labelled(entry, options) or names.spell(table.subject, plain(options))
        key = names.spell(table.subject, chosen)
        if table.subject in MAKERS:
            yield Point(entry, options, name, key, instances=entry.instances)
        else:
            yield _users_environment(Point(entry, options, name, key))


def _users_environment(point: Point) -> Point:
    """Its numbers count, and not how its maker came by them."""
    follows = _follows_horizon(point)
    env = _built(point, point.entry.horizons[0] if follows else None)
    behind = "" if follows else content_digest(env)
    return dataclasses.replace(point, digest=behind, value=env, instances=_count_instances(env))


def digest_at(point: Point, horizon: int) -> str:
    """The point's digest, which a user's maker may give each horizon its own of."""
    if point.value is not None and _follows_horizon(point):
        return content_digest(_built(point, horizon))
    return point.digest


def _follows_horizon(point: Point) -> bool:
    table = point.entry.table
    is_named = isinstance(table.subject, str) and not table.is_file
    return is_named and "horizon" in options_of(table.subject) and "horizon" not in point.options


def _given_environment(entry: Entry, folder: Path) -> Point:
    table = entry.table
    env, key = table.subject, type(table.subject).__name__
    if table.is_file:
        key = table.subject.replace("\\", "/")
        env = load_environment(beside(folder, key))
    return Point(
        entry, {}, table.label or key, key, content_digest(env), env, _count_instances(env)
    )


def content_digest(env: Any) -> str:
    bare = without_labels(env)
    # The structure changes no draw, and stored digests were made without it.
    kept = [name for name in bare._static_fields if name != "told_structure"]
    statics = [value_text(getattr(bare, name)) for name in kept]
    paths, leaves = zip(*jax.tree.leaves_with_path(bare) or [((), 0)], strict=True)
    law = getattr(getattr(env, "rewards", None), "name", "")
    # Stored ids were made with the empty text.
    content = [law, "", *statics, *map(jax.tree_util.keystr, paths)]
    return digest([*content, *leaves])


def _count_instances(env: Any) -> int:
    if any(np.min(end) != np.max(end) for end in getattr(env, "reward_range", ())):
        raise InputError("the instances of an environment in a sweep must share one reward_range")
    return math.prod(instance_shape(env))


def recipe(point: Point, horizon: int, instances: range) -> Callable[[], Environment]:
    """A function that gives these instances, and that is small to send to a worker."""
    table, follows = point.entry.table, _follows_horizon(point)
    if draws_instances(table):
        options = point.options | {"horizon": horizon} if follows else point.options
        return functools.partial(
            make_environment, table.subject, **options, instances=np.array(instances)
        )
    if point.value is None:
        env = _built(point, horizon if follows else None)
        if shape := instance_shape(env):
            raise InputError(
                f"these options make a batch of shape {shape}: list its instances as one axis, "
                "or give the batch itself or its file"
            )
        return functools.partial(_itself, env)
    env = _built(point, horizon) if follows else point.value
    if follows and _count_instances(env) != point.instances:
        raise InputError("an environment must have as many instances at every horizon")
    return functools.partial(_itself, _slice(without_labels(env), instances))


@functools.lru_cache(maxsize=64)
def _built(point: Point, horizon: int | None) -> Environment:
    options = point.options | ({} if horizon is None else {"horizon": horizon})
    try:
        return make_environment(point.entry.table.subject, **options)
    except TypeError as error:
        raise InputError(f"cannot be made with {plain(options)}: {error}") from error


def _itself(env: Environment) -> Environment:
    return env


def _slice(env: Any, instances: range) -> Environment:
    shape = instance_shape(env)
    return take_instances(env, np.unravel_index(instances, shape)) if shape else env
