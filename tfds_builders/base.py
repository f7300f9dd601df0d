"""What all our builders share: from a folder on disk to a build that is whole and current.

A build made from a `source` lies under that source's fingerprint, so a changed source gets a new
build, and a run that is reading the old one is left alone.
"""

import abc
import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Self

import tensorflow_datasets as tfds
from tqdm import tqdm

from doob_jax.errors import UserError
from doob_jax.outputs import local_folder, lock, write_bytes
from tfds_builders import sources
from tfds_builders.sources import Item, Listing

Record = dict[str, Any]

_SHARD_BYTES = 32 << 20  # TFDS holds a shard in memory while it writes it
_SOURCE_NOTE = "source.txt"  # where a build's source lay when it was last used


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing: these data sets are not in TFDS's online catalogue."""


class SourceBuilder(tfds.core.dataset_builder.ShardBasedBuilder):
    """A data set that users download themselves. Records keep the order of `list_source`.

    A subclass sets `VERSION` and `MANUAL_DOWNLOAD_INSTRUCTIONS`, and describes the data set in its
    docstring. Without `source` it is a plain TFDS builder, which reads `manual_dir`; and without
    that, or a build of it, it opens what `prepare` built.
    """

    MANUAL_DOWNLOAD_INSTRUCTIONS: ClassVar[str]
    HOMEPAGE: ClassVar[str | None] = None

    @classmethod
    @abc.abstractmethod
    def list_source(cls, source: Path) -> Listing:
        """Returns each split's items; raises `cls.missing(...)` if the layout is wrong."""

    @abc.abstractmethod
    def features(self) -> tfds.features.FeaturesDict:
        """Returns the structure of a record."""

    @abc.abstractmethod
    def encode(self, item: Item) -> Record:
        """Reads one item's files, on any thread. Images must come back as encoded bytes."""

    def summarise(self, record: Record) -> Any:
        """Returns the JSON value that `summaries` keeps of a record."""
        return None

    def __init__(
        self,
        *,
        source: Path | str | None = None,
        options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._listed = None if source is None else self._list(Path(source), **options or {})
        if self._listed:
            form = tfds.core.FileFormat.from_value(kwargs.get("file_format") or "array_record")
            kwargs.update(config=f"{self._listed[1][:16]}_{form.value}", file_format=form)
        self._keywords = dict(kwargs)
        kwargs["config"] = kwargs.get("config") or self._prepared_config(**kwargs)
        super().__init__(**kwargs)

    @classmethod
    def _prepared_config(
        cls, data_dir: Any = None, file_format: Any = None, **others: Any
    ) -> str | None:
        """Returns the name of `prepare`'s build, if TFDS would find nothing better."""
        root = Path(data_dir or tfds.core.constants.DATA_DIR).expanduser()
        if others.get("config") == "":
            return None
        wanted = file_format and tfds.core.FileFormat.from_value(file_format).value
        plain = root / cls.name / str(cls.VERSION)
        if wanted not in (None, "array_record") or any(plain.glob(f"*.{wanted or ''}*-of-*")):
            return None
        with contextlib.suppress(UserError):
            return cls._last_build(root)[0].parent.name
        return None

    @classmethod
    def prepare(cls, source: Path | None, data_dir: Path | None, **options: Any) -> Self:
        """Returns a built builder in ArrayRecord form; see `tfds_builders.prepare`."""
        data_dir = data_dir or Path(tfds.core.constants.DATA_DIR).expanduser()
        local_folder(data_dir, "the folder for builds")
        if source is None:
            build, source = cls._last_build(data_dir)
            if not any(source.glob("*")):  # the download is gone, so the build is all there is
                builder = cls(data_dir=data_dir, config=build.parent.name)
                if not builder._is_whole():
                    raise cls.missing(f"{build}: damaged, and its source is gone")
                return builder
        builder = cls(source=source, options=options, data_dir=data_dir)
        if not builder._is_whole():
            folder = Path(builder.data_dir).parent
            with lock(folder / ".lock", wait=True, guarded=folder):
                builder = builder._rebuilt()
        with contextlib.suppress(OSError):  # a shared data_dir may be read-only
            write_bytes(Path(builder.data_dir, _SOURCE_NOTE), os.fsencode(source.resolve()))
        return builder

    @classmethod
    def missing(cls, cause: str) -> UserError:
        """Returns the error for a source that is absent or laid out wrongly."""
        return UserError(f"{cause}.\n{cls.MANUAL_DOWNLOAD_INSTRUCTIONS}")

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """As TFDS's, which would keep it beyond the reach of a second `__init__`."""
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=self.features(),
            homepage=self.HOMEPAGE,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    @property
    def fingerprint(self) -> str:
        """A digest of the built source's content, which does not depend on where it lay."""
        return self.info.metadata["fingerprint"]

    def ids(self, split: str) -> list[str]:
        """Returns the ids of a built split's records, in order, without reading any."""
        return self._index(split)["ids"]

    def summaries(self, split: str) -> list[Any]:
        """Returns what `summarise` kept of each record of a built split."""
        return self._index(split)["summaries"]

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """As TFDS's, but offline, and refusing to reuse a build of another `manual_dir`."""
        config = dataclasses.replace(
            download_config or tfds.download.DownloadConfig(), try_download_gcs=False
        )
        if config.manual_dir and self.builder_config and not self._keywords.get("config"):
            keywords: dict[str, Any] = {**self._keywords, "config": ""}
            self.__dict__.clear()
            SourceBuilder.__init__(self, **keywords)  # as a plain builder after all
        reuses = self.data_path.exists() and not config.download_mode.overwrite_dataset
        if not self.builder_config and (config.manual_dir or not reuses):
            downloads = Path(kwargs.get("download_dir") or self.data_dir_root / "downloads")
            manual = Path(config.manual_dir or downloads / "manual")
            if not (config.manual_dir or manual.exists()):
                self._last_build(Path(self.data_dir_root))  # says what is and is not built
            self._listed = self._list(manual)
            if reuses and self._listed[1] != self.fingerprint:
                raise UserError(f"{self.data_dir}: built from other files; pass --overwrite")
        super().download_and_prepare(download_config=config, **kwargs)

    @classmethod
    def _list(cls, source: Path, **options: Any) -> tuple[Listing, str]:
        if not source.is_dir():
            cause = "not a folder; unpack it first" if source.exists() else "no such folder"
            raise cls.missing(f"{source}: {cause}")
        listing = cls.list_source(source, **options)
        if empty := [split for split, items in listing.items() if not items]:
            raise cls.missing(f"{source}: holds nothing for the {empty[0]} split")
        return listing, sources.fingerprint(listing)

    @classmethod
    def _last_build(cls, data_dir: Path) -> tuple[Path, Path]:
        """Returns the folder of the build that was used last, and its source."""
        notes = (data_dir / cls.name).glob(f"*/{cls.VERSION}/{_SOURCE_NOTE}")
        builds = {
            Path(os.fsdecode(note.read_bytes())): note.parent
            for note in sorted(notes, key=lambda note: note.stat().st_mtime_ns)
        }
        if not builds:
            raise cls.missing(
                f"{cls.name} is not built in {data_dir}; give its folder with --source, or with "
                "--config.data.source when training"
            )
        if len(builds) > 1:
            raise UserError(
                f"{data_dir} holds {cls.name} builds of several sources; name one of them as the "
                f"source: {', '.join(map(str, builds))}"
            )
        ((source, build),) = builds.items()
        return build, source

    def _is_whole(self) -> bool:
        """Returns whether the index and every shard are there as they were written."""
        try:
            return self.info.metadata["splits"].keys() == self.info.splits.keys() and all(
                sum(path.stat().length for path in split.filepaths) == split.num_bytes
                for split in self.info.splits.values()
            )
        except (KeyError, OSError, ValueError):
            return False

    def _rebuilt(self) -> Self:
        """Builds from nothing, unless another process did while this one waited for the lock."""
        reopen = functools.partial(
            type(self),
            data_dir=self.data_dir_root,
            config=self.builder_config,
            file_format="array_record",
        )
        if (builder := reopen())._is_whole():
            return builder
        build = Path(self.data_dir)
        for remains in (*build.parent.glob("incomplete.*"), build):
            shutil.rmtree(remains, ignore_errors=True)
        builder = reopen()
        builder._listed = self._listed
        builder.BUILDER_CONFIGS = [builder.builder_config]  # TFDS then makes it the name's default
        try:
            builder.download_and_prepare()
        except RuntimeError as error:  # how ArrayRecord reports a failed write
            raise OSError(f"{build}: cannot be written ({error})") from error
        return builder

    def _index(self, split: str) -> dict[str, list[Any]]:
        splits = self.info.metadata["splits"]
        if split not in splits:
            raise UserError(f"{self.name} has no split {split!r}, only {', '.join(splits)}")
        return splits[split]

    def _create_builder_config(self, builder_config: Any, version: Any) -> Any:
        if isinstance(builder_config, str):
            return tfds.core.BuilderConfig(name=builder_config)
        return builder_config

    def _as_dataset(
        self,
        split: Any = "train",
        decoders: Any = None,
        read_config: Any = None,
        shuffle_files: bool = False,
    ) -> Any:
        """As TFDS's, which cannot read ArrayRecord files into `tf.data`."""
        if self.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            return super()._as_dataset(split, decoders, read_config, shuffle_files)
        import tensorflow as tf

        records = self.as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        order = tf.data.Dataset.range(len(records))
        if shuffle_files:
            order = order.shuffle(len(records), read_config.shuffle_seed)

        def read(index: Any) -> Any:
            record = tf.numpy_function(
                lambda i: records[int(i)], [index], tf.string, stateful=False
            )
            return self.info.features.deserialize_example(
                tf.ensure_shape(record, []), decoders=decoders
            )

        return order.map(read, tf.data.AUTOTUNE)

    def _info(self) -> tfds.core.DatasetInfo:
        return self.info

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        if self._listed is None:
            raise self.missing(f"{self.data_dir}: not built, and no source is given")
        listing, fingerprint = self._listed
        index: dict[str, Any] = {split: {"ids": [], "summaries": []} for split in listing}
        self.info.metadata.update(fingerprint=fingerprint, splits=index)

        def shard(split: str, items: Sequence[Item]) -> Iterator[tuple[str, Record]]:
            pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
            try:
                for item, record in zip(items, pool.map(self.encode, items), strict=True):
                    index[split]["ids"].append(item.id)
                    index[split]["summaries"].append(self.summarise(record))
                    self._progress.update()
                    yield item.id, record
            finally:
                pool.shutdown(cancel_futures=True)

        self._progress.reset(sum(map(len, listing.values())))
        return {
            split: [
                functools.partial(shard, split, batch)
                for batch in sources.batches(items, _SHARD_BYTES)
            ]
            for split, items in listing.items()
        }

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        with tqdm(desc=f"Building {self.name}", unit=" records", disable=None) as self._progress:
            super()._download_and_prepare(dl_manager, download_config)

    def _log_download_bytes(self) -> None:
        """Says nothing, since nothing is downloaded."""

    def _log_download_done(self) -> None:
        """Says nothing: callers report where the build is."""
