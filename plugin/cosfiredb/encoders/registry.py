"""Which class reads each kind of encoder and hasher.

A model file names a kind, never a module, so loading one cannot import what its author chooses.
"""

from importlib.metadata import EntryPoint, entry_points

from cosfiredb.encoders.protocol import ModelStep, Settings
from cosfiredb.errors import ModelError

_BUILT_IN = {
    ("encoder", "cosfire"): "cosfire.encoder:CosfireEncoder",
    ("encoder", "cosfire-galaxy"): "cosfire.encoder:GalaxyEncoder",
    ("encoder", "cosfire-paper"): "cosfire.whole_image:WholeImageEncoder",
    ("encoder", "surf-freak"): "surf_freak.encoder:SurfFreakEncoder",
    ("hasher", "embedding"): "embedding:EmbeddingHasher",
    ("hasher", "two-part"): "hashing:TwoPartHasher",
    ("hasher", "svm"): "surf_freak.hasher:SvmHasher",
}


def find_entry_point(role: str, kind: str) -> EntryPoint | None:
    """Look in ``cosfiredb.encoders`` or ``cosfiredb.hashers``. No plug-in replaces a built-in."""
    group = f"cosfiredb.{role}s"
    if (role, kind) in _BUILT_IN:
        return EntryPoint(kind, f"cosfiredb.encoders.{_BUILT_IN[role, kind]}", group)
    return next(iter(entry_points(group=group, name=kind)), None)


def load_class(role: str, header: Settings, name: str) -> type[ModelStep]:
    """Return the class for a step of the model file ``name``, or say what to install."""
    kind, version = header[role]["kind"], header[role].get("version", 1)
    package = header.get("packages", {}).get(role)
    source = f"the package {package!r:.80}" if package else "the package that provides it"
    needs = f"Cannot use {name}: it needs version {version!r:.20} of the {role} {kind!r:.80}"
    if (entry_point := find_entry_point(role, kind)) is None:
        raise ModelError(f"{needs}, which is not installed. Install {source}.")
    try:
        found: type[ModelStep] = entry_point.load()
    except (ImportError, AttributeError) as error:
        raise ModelError(f"{needs}, which fails to load ({error}). Reinstall {source}.") from error
    if found.version != version:
        raise ModelError(
            f"{needs}, and version {found.version} gives other codes. "
            f"Install the release of {source} that made the model."
        )
    return found
