"""What to tell someone who wrote a key that does not exist there."""

from collections.abc import Iterator
from difflib import get_close_matches

from pydantic.alias_generators import to_camel

from daskup.settings.model import Settings
from daskup.settings.section import Section, config_path, fold, option_path

_NETWORK = f"remove it; daskup chooses addresses and ports, and {option_path('interface')} picks the network"
# Names from other tools' docs, whose job is done differently here.
_BORROWED_NAMES = {
    "n_workers": "use daskup:workers",
    "protocol": "use daskup:transport",
    "threads_per_worker": f"use {option_path('nthreads')}",
    "rmm_allocator_external_lib_list": f"use {option_path('set_rmm_allocator_for_libs')}",
    "CUDA_VISIBLE_DEVICES": "use daskup:env.CUDA_VISIBLE_DEVICES",
    "death_timeout": "use daskup:startTimeout",
    "region": "use aws:region, the provider's own setting",
    "profile": "use aws:profile, the provider's own setting",
    "project": "use gcp:project, the provider's own setting",
    "zone": "use gcp:zone, the provider's own setting, or on AWS daskup:aws.availabilityZone",
    "load_balancer_source_ranges": "use daskup:kubernetes.allowedCidrs",
    "lifetime": "use daskup:maxLifetime",
    "preload": "set distributed.worker.preload under daskup:dask",
    **dict.fromkeys(
        ("jit_unspill", "enable_jit_unspill"),
        f"Dask-CUDA dropped it; use {option_path('enable_cudf_spill')}",
    ),
    **dict.fromkeys(("host", "listen_address", "contact_address", "worker_port"), _NETWORK),
    **dict.fromkeys(("security", "tls_ca_file", "tls_cert", "tls_key"), "remove it; TLS is always on"),
}


def sections_of(model: type[Section]) -> dict[str, type[Section]]:
    return {
        name: field.annotation
        for name, field in model.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
    }


def all_settings(model: type[Section] = Settings, *above: str) -> Iterator[tuple[str, ...]]:
    """The fields that lead to each setting, outer ones first."""
    yield from ((*above, name) for name in model.model_fields)
    for name, section in sections_of(model).items():
        yield from all_settings(section, *above, name)


def nearest_setting(key: str, cutoff: float = 0.7, above: tuple[str, ...] = ()) -> tuple[str, ...] | None:
    """Sections share some names, and of those the one in `above` wins."""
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
        return f"remove it; the settings here are {', '.join(map(to_camel, model.model_fields))}"
    if near[:-1] == above:
        return f"did you mean {config_path(*near)}?"
    if len(near) > 1:
        return f"move it: write {to_camel(near[-1])} indented under {config_path(*near[:-1])}"
    return f"move it: write {config_path(*near)} directly under `config:`"
