"""The inputs of one firmware run, for any engine: samples, header, models and settings."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b, sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from holter_device.core.beat_dispatch import HOUR_SAMPLES
from holter_device.models import compute_digest
from tinyholter._util import paths
from tinyholter.inputs import analysis_settings
from tinyholter.inputs.lead import Lead
from tinyholter.inputs.resample import LeadConverter
from tinyholter.models import Models

log = logging.getLogger(__name__)

SAMPLES_FILE = "samples.u16"
_DAY_SAMPLES = 24 * HOUR_SAMPLES


@dataclass(frozen=True)
class Session:
    directory: Path  # contains SAMPLES_FILE
    header: dict[str, str]
    models: Models
    settings: dict[str, int]
    speed: int = 0  # multiple of real time; 0 is no limit


def _compute_repr_digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def build_header(
    name: str, content: bytes, models: Models, settings: Mapping[str, int], **extra_fields: str
) -> dict[str, str]:
    """Return the session header's fields.

    `origin` is a digest of `name` and `content`. `session` also covers the settings, firmware and
    models, so equal `session` values imply equal journals.
    """
    fields = {"name": name, **extra_fields, **{key: str(value) for key, value in settings.items()}}
    fields = {key: "".join(filter(str.isprintable, value))[:100] for key, value in fields.items()}
    fields["origin"] = _compute_repr_digest(name, content)
    fields["firmware"] = paths.compute_firmware_digest()
    fields["models"] = compute_digest(models)
    return fields | {"session": _compute_repr_digest(sorted(fields.items()))}


class SampleStream:
    """Yields a lead's counts in chunks. `build_header` is valid after the last chunk."""

    def __init__(self, lead: Lead) -> None:
        self._lead, self._converter, self._content_hash = lead, LeadConverter(lead), sha256()

    def __iter__(self) -> Iterator[NDArray[np.uint16]]:
        sample_count = 0
        for chunk in self._converter:
            self._content_hash.update(chunk.data)
            yield chunk
            if (
                sample_count // _DAY_SAMPLES
                < (sample_count := sample_count + len(chunk)) // _DAY_SAMPLES
            ):
                log.info("%s: %.0f%%", self._lead.name, 100 * sample_count / self._converter.length)

    def build_header(self, models: Models, settings: Mapping[str, int]) -> dict[str, str]:
        lead = self._lead
        lead_fields = {
            "channel": lead.channel,
            "calibrated": str(int(self._converter.is_calibrated)),
        }
        if lead.start_time:
            lead_fields["began"] = lead.start_time.isoformat()
        resolved = analysis_settings.resolve_settings(settings)
        return build_header(lead.name, self._content_hash.digest(), models, resolved, **lead_fields)


def prepare_session(
    lead: Lead, directory: Path, models: Models, settings: Mapping[str, int], speed: int = 0
) -> Session:
    """Write the counts of `lead` to `SAMPLES_FILE` in `directory`, for a simulated device."""
    stream = SampleStream(lead)
    with (directory / SAMPLES_FILE).open("wb") as file:
        file.writelines(chunk.astype("<u2", copy=False).data for chunk in stream)
    return Session(
        directory,
        stream.build_header(models, settings),
        models,
        analysis_settings.resolve_settings(settings),
        speed,
    )
