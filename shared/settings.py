"""Settings come from flags, then HANGTAG_* variables, then defaults, and are checked once."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct, field
from platformdirs import user_cache_path

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Options, digest
from hangtag.shared.storage.files import overlay

LOCAL_JOB = "local"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/running.md and docs/fleet.md say what each one does."""

    results: str | None = None
    book: str | None = None
    brands: str | None = None
    models: str | None = None
    base: str | None = None
    no_photos: bool = False
    masks: bool = False
    attributes: bool = False
    embeddings: bool = False
    shortcut: Literal["exact", "broad", "off"] = "off"
    colors: Annotated[int, Meta(ge=1, le=16)] = 5
    previews: (
        Annotated[str, Meta(pattern=r"\A(all|[0-9]{1,12})\Z")] | Annotated[int, Meta(ge=0)]
    ) = "all"
    allow_hosts: str = ""
    download_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30
    max_image_bytes: Annotated[int, Meta(gt=0)] = 64_000_000
    threads: Annotated[int, Meta(ge=1, le=512)] = field(default_factory=usable_cores)
    cache: str = field(default_factory=lambda: str(user_cache_path("hangtag")))
    vision_cache_mb: Annotated[float, Meta(ge=0, le=1e7)] | None = None
    backend: Literal["auto", "tensorrt", "cuda", "cpu"] = "auto"
    gpu_batch: Annotated[int, Meta(ge=1, le=1024)] = 64
    engine_cache: str | None = None
    proxy: str | None = None
    hosts: str | None = None
    user_agent: Annotated[str, Meta(pattern=r"\A[ -~]+\Z")] | None = None
    token: str | None = None

    redis_url: str = "redis://localhost:6379/0"
    max_queued: Annotated[int, Meta(ge=1)] = 100_000
    keep_hours: Annotated[float, Meta(gt=0, le=24 * 366)] = 48
    files_root: str | None = None
    host_rate: Annotated[float, Meta(gt=0, le=1e6)] = 50
    retry_seconds: Annotated[float, Meta(gt=0, le=3600)] = 2
    lease_seconds: Annotated[float, Meta(ge=1, le=3600)] = 20
    stall_seconds: Annotated[float, Meta(ge=1)] = 120
    book_seconds: Annotated[float, Meta(gt=0, le=1e6)] = 30
    metrics_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    metrics_host: str = "0.0.0.0"

    @classmethod
    def load(cls, **given: Any) -> Self:
        """`given` values that are None, and empty variables, count as not set."""
        values: dict[str, Any] = {
            name: value
            for name in cls.__struct_fields__
            if (value := os.environ.get(f"HANGTAG_{name.upper()}"))
        }
        for name, value in given.items():
            if value is not None:
                values[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            if found := re.fullmatch(r"(.*) - at `\$\.(\w+)`", str(error)):
                problem, name = found.groups()
                raise HangtagError(
                    f"{name} (HANGTAG_{name.upper()}) cannot be {values[name]!r}: {problem}"
                ) from None
            raise HangtagError(f"bad setting: {error}") from None

    @property
    def options(self) -> Options:
        if self.no_photos:
            return Options(no_photos=True)
        return Options(
            masks=self.masks,
            colors=self.colors,
            attributes=self.attributes or UNSET,
            embeddings=self.embeddings or UNSET,
            shortcut=UNSET if self.shortcut == "off" else self.shortcut,
        )

    @property
    def preview_limit(self) -> int:
        return 2**50 if self.previews == "all" else int(self.previews)

    def vision_cache_bytes(self, default_mb: float) -> int:
        return int(1e6 * (default_mb if self.vision_cache_mb is None else self.vision_cache_mb))

    @property
    def writable_cache(self) -> Path:
        """In an image, the cache is filled beforehand and cannot be written to."""
        sealed = self.cache_folder.exists() and not os.access(self.cache_folder, os.W_OK)
        return user_cache_path("hangtag") if sealed else self.cache_folder

    def model_cache(self) -> Path:
        """Other models than a read-only cache was filled for need room for their own graphs."""
        if not self.models or self.writable_cache == self.cache_folder:
            return self.cache_folder
        return overlay(self.cache_folder, self.writable_cache / f"over-{digest(self.cache)}")

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache).expanduser()
