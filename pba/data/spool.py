"""An iterable of samples, read once into a file in the cache folder, and then indexed."""

import os
import pickle
import secrets
import weakref
from array import array
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch import Tensor

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.core.files import cache_folder
from pba.images.nesting import map_leaves


class Spool:
    """The file lasts as long as this object. Its copies in workers only read it."""

    def __init__(self, samples: Iterable[Any], room: float) -> None:
        """`room` is in bytes."""
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        # The cache clears away such a file once its lock is free, as after a kill.
        self.path = cache_folder() / f"stream-{secrets.token_hex(8)}.partial"
        lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)
        lock.acquire()
        remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())
        self._ends = array("q", [0])
        try:
            self._write(samples, room)
        except BaseException:
            remove()
            raise

    def _write(self, samples: Iterable[Any], room: float) -> None:
        with self.path.open("wb") as file, user_code("Reading the iterable of samples"):
            for sample in samples:
                content = pickle.dumps(map_leaves(_alone, sample), pickle.HIGHEST_PROTOCOL)
                if self._ends[-1] + len(content) > room:
                    raise PBAError(
                        f"After {len(self):,} samples the iterable fills its share of the cache, "
                        f"{room / 1e9:.3g} GB. It must be finite. If it is, raise --cache-gb, or "
                        "yield each image as its file's bytes, which take far less room."
                    )
                self._ends.append(self._ends[-1] + file.write(content))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> Any:
        try:
            with self.path.open("rb") as file:
                file.seek(self._ends[row])
                return pickle.load(file)
        except FileNotFoundError:
            raise PBAError(
                f"{self.path}, which holds the iterable's samples, is missing. On a cluster, set "
                "PBA_CACHE_DIR to a folder that all nodes share. Then run it again to resume."
            ) from None


def _alone(leaf: Any) -> Any:
    """A view would be pickled with all of the tensor that it was cut from."""
    return leaf.detach().cpu().clone() if isinstance(leaf, Tensor) else leaf


def _remove(path: Path, lock: FileLock, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork
        path.unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            path.with_suffix(".lock").unlink()
