"""JAX's persistent compilation cache, so that only a first run waits for the compiler."""

import os
from pathlib import Path


def enable_compilation_cache() -> None:
    """Keeps compiled programs on disk, unless the user has set up JAX's cache already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(caches / "doob_jax" / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
