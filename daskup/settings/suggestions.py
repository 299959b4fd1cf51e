"""What to tell someone who wrote a key that does not exist there."""

from collections.abc import Iterator
from difflib import get_close_matches

from pydantic.alias_generators import to_camel

from daskup.backends.registry import all_targets
from daskup.settings.model import Settings, keys_in_order
from daskup.settings.section import Section, config_path, fold, option_path, sections_of

_NETWORK = f"remove it; daskup chooses addresses and ports, and {option_path('interface')} picks the network"
# People copy these keys from other tools' docs. daskup does the same job in another way.
_BORROWED_NAMES = {
    "n_workers": "use daskup:workers",
    "protocol": "use daskup:transport",
    "threads_per_worker": f"use {option_path('nthreads')}",
    "rmm_allocator_external_lib_list": f"use {option_path('set_rmm_allocator_for_libs')}",
    "CUDA_VISIBLE_DEVICES": "use daskup:env.CUDA_VISIBLE_DEVICES",
    "death_timeout": "use daskup:startTimeout",
    "lifetime": "use daskup:maxLifetime",
    "preload": "set distributed.worker.preload under daskup:dask",
    **dict.fromkeys(
        ("jit_unspill", "enable_jit_unspill"),
        f"Dask-CUDA dropped it; use {option_path('enable_cudf_spill')}",
    ),
    **dict.fromkeys(("host", "listen_address", "contact_address", "worker_port"), _NETWORK),
    **dict.fromkeys(("security", "tls_ca_file", "tls_cert", "tls_key"), "remove it; TLS is always on"),
    **{key: fix for target in all_targets().values() for key, fix in target.key_hints.items()},
}


def all_settings(model: type[Section] = Settings, *above: str) -> Iterator[tuple[str, ...]]:
    """Yield each setting as the path of fields that leads to it, outer settings first."""
    names, sections = keys_in_order(model), sections_of(model)
    yield from ((*above, name) for name in names)
    for name in filter(sections.get, names):
        yield from all_settings(sections[name], *above, name)


def nearest_setting(key: str, cutoff: float = 0.7, above: tuple[str, ...] = ()) -> tuple[str, ...] | None:
    """Find the most similar setting. Where sections share a name, the section `above` wins."""
    ranked = sorted(all_settings(), key=lambda fields: fields[:-1] != above)
    by_name = {fold(fields[-1]): fields for fields in reversed(ranked)}
    matches = get_close_matches(fold(key.rpartition(".")[2]), by_name, n=1, cutoff=cutoff)
    return by_name[matches[0]] if matches else None


def fix_for_unknown(key: str, model: type[Section], above: tuple[str, ...]) -> str:
    if fold(key) == "daskup":
        return "write each key with its prefix, as `daskup:workers: 2`, directly under `config:`"
    if fix := next((fix for name, fix in _BORROWED_NAMES.items() if fold(name) == fold(key)), None):
        return fix
    near = nearest_setting(key, above=above)
    if near is None:
        return f"remove it; the settings here are {', '.join(map(to_camel, keys_in_order(model)))}"
    if near[:-1] == above:
        return f"did you mean {config_path(*near)}?"
    if len(near) > 1:
        return f"move it: write {to_camel(near[-1])} indented under {config_path(*near[:-1])}"
    return f"move it: write {config_path(*near)} directly under `config:`"
