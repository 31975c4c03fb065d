"""The causal model that an environment tells, and how a campaign's file keeps it."""

import dataclasses
import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from .._core.arrays import pack, pack_array, unpack_array
from .._core.contracts import Environment
from .._core.errors import InputError
from .._core.pytree import canonical
from .._core.task import CausalModel
from ..environments._structure import ListedModel, Structure


class KeptModel(NamedTuple):
    """A model, and what the file holds of it: all of it if it is plain data, or else a digest."""

    model: CausalModel
    document: dict[str, Any]


def keep(model: CausalModel | None, env: Environment) -> KeptModel | None:
    if model is None:
        return None
    name, structure = type(model).__name__, getattr(env, "told_structure", None)
    document: dict[str, Any] = {"name": name}
    if isinstance(model, ListedModel) and structure is not None:
        document["structure"] = dataclasses.asdict(structure)
    elif _built_in().get(name) is type(model) and (fields := _plain_fields(model)) is not None:
        document["fields"] = fields
    else:
        text = json.dumps([pack(model), model.nodes, repr(model.node_sizes)])
        document["digest"] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return KeptModel(model, json.loads(json.dumps(document)))


def restore(document: dict[str, Any] | None, told: KeptModel | None) -> KeptModel | None:
    """`told` is that of the environment which was passed to `load`."""
    if document is None:
        return None
    if told is not None:
        if told.document != document:
            raise InputError("the told_model of env differs from the campaign's")
        return told
    if "structure" in document:
        return KeptModel(Structure.from_document(document["structure"]).model(), document)
    if "fields" in document:
        arrays, others = document["fields"]
        fields = {name: unpack_array(name, packed) for name, packed in arrays.items()}
        fields |= {name: tuple(x) if isinstance(x, list) else x for name, x in others.items()}
        return KeptModel(canonical(_built_in()[document["name"]](**fields)), document)
    raise InputError(
        f"its policy reads a {document['name']}, and a file is never trusted to name code. Pass "
        "the environment that tells it, as in LivePolicy.load(path, env=...)"
    )


def _built_in() -> dict[str, type[CausalModel]]:
    # The named environments define them.
    from ..environments import _naming  # noqa: F401

    kinds: list[type[CausalModel]] = [CausalModel, *CausalModel.__subclasses__()]
    return {kind.__name__: kind for kind in kinds if kind.__module__.startswith("jaxcb.")}


def _plain_fields(model: CausalModel) -> list[dict[str, Any]] | None:
    """Its arrays and its other fields, or None unless those are numbers, text or tuples of them."""
    arrays, others = {}, {}
    for field in dataclasses.fields(model):
        value = getattr(model, field.name)
        items = value if isinstance(value, tuple) else [value]
        if isinstance(value, np.ndarray | np.generic | Array):
            arrays[field.name] = pack_array(value)
        elif all(isinstance(item, str | int | float | None) for item in items):
            others[field.name] = value
        else:
            return None
    return [arrays, others]
