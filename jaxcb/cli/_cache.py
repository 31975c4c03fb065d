"""JAX's persistent compilation cache, in the user's cache folder."""

import contextlib
import warnings

from .._core.errors import InputError
from .._core.files import writable_folder


def use_compilation_cache() -> None:
    """Turn the cache on, unless the user has set one up or its folder cannot be written."""
    import jax
    import platformdirs

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(InputError):
        folder = writable_folder(platformdirs.user_cache_path("jaxcb") / _machine())
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        # An entry that is damaged or does not fit costs a compilation, and nothing else.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _machine() -> str:
    """A cluster's nodes share a home folder, but code compiled for one CPU can crash another."""
    import hashlib

    import numpy as np

    extensions = np.show_config(mode="dicts").get("SIMD Extensions")
    return hashlib.sha256(repr(extensions).encode()).hexdigest()[:16]
