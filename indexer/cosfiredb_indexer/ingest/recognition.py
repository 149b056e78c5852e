"""Say what was understood of the images that are used."""

from collections import defaultdict
from collections.abc import Sequence

from cosfiredb.results.text import counted
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.summary import Summary

_MOSAICS_NAMED = 8
_ORIGINS = {
    "option": "--beam",
    "header": "the header",
    "beams table": "the BEAMS table",
    "history": "the HISTORY cards",
    "survey": "the survey's name",
}


def describe_images(
    images: Sequence[ImageFile], summary: Summary, *, are_mosaics: bool
) -> list[str]:
    """Return a line for each kind of beam, and note in the summary what images left out."""
    images = [image for image in images if image.is_at_hand]
    notes = [note for image in images for note in image.facts.notes]
    summary.note_some(notes, "more notes on images")
    kinds: dict[str | None, list[ImageFile]] = defaultdict(list)
    for image in images:
        kinds[image.facts.beam_origin].append(image)
    lines = []
    for origin, own in kinds.items():
        if are_mosaics and len(images) <= _MOSAICS_NAMED:
            lines += [f"Using {image.name}: {_beam([image], origin)}" for image in own]
        else:
            what = counted(len(own), "mosaic" if are_mosaics else "cutout")
            lines.append(f"Using {what}: {_beam(own, origin)}")
    return lines


def _beam(images: Sequence[ImageFile], origin: str | None) -> str:
    beams = [beam for image in images if (beam := image.facts.traits.beam_arcsec)]
    if origin is None or not beams:
        has_scale = any(image.facts.traits.pixel_arcsec for image in images)
        return "no beam is known, so it is guessed from the pixels" + has_scale * " (pass --beam)"
    span = " to ".join(dict.fromkeys(f"{beam:.3g}" for beam in (min(beams), max(beams))))
    return f"beam {span} arcsec, from {_ORIGINS[origin]}"
