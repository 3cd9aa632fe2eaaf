"""Sequences too long for memory."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")

IN_MEMORY = 1 << 22


class Spool(Generic[Item]):
    """Items kept in a private temporary file, which goes away however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._ends = [0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, item: Item) -> None:
        try:
            self._file.seek(self._ends[-1])
            pickle.dump(item, self._file, protocol=5)  # protocol 5 writes arrays without a copy
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep temporary data in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for a copy of the input."
            ) from error
        self._ends.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Item]:
        for start in self._ends[:-1]:
            self._file.seek(start)
            yield pickle.load(self._file)
