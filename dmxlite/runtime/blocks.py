"""A sequence of data blocks, and the map and reduce passes that training runs over it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from dmxlite.runtime.thread_pool import map_in_order

type TaskRunner = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


class Blocks[T](ABC):
    """Blocks in this process or on a cluster.

    Functions given to a pass must be pure: they may run twice, in any order, in another process. Their
    closure is serialized with them, so it should be small and must not include a Blocks or a Diagnostics.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map[R](self, function: Callable[..., R], *per_block: Sequence[Any]) -> Blocks[R]:
        """Return the blocks `function(block, *arguments)`. Each of `per_block` has one argument per block."""

    @abstractmethod
    def iter_results[R](self, function: Callable[[T], R]) -> Iterator[R]:
        """Yield `function(block)` for each block, in block order, in the caller's process."""

    @abstractmethod
    def select(self, indices: Sequence[int]) -> Blocks[T]:
        """Return the blocks at `indices`."""

    def get_remote_runner(self) -> TaskRunner | None:
        """Return an ordered `map` that runs on the cluster that holds the blocks; None for local blocks."""
        return None

    def reduce[R](self, function: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        """Merge the results of `function` in block order, so the result is independent of the workers."""
        return reduce(merge, self.iter_results(function))

    def sum[R](self, function: Callable[[T], R]) -> R:
        """Add the results of `function`: numbers, arrays, or tuples of them."""
        merge: Callable[[R, R], R] = _add
        return self.reduce(function, merge)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(_add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class LocalBlocks[T](Blocks[T]):
    """Blocks in this process; passes run on the thread pool."""

    def __init__(self, blocks: Sequence[T]) -> None:
        self._blocks = blocks

    def __len__(self) -> int:
        return len(self._blocks)

    def map[R](self, function: Callable[..., R], *per_block: Sequence[Any]) -> Blocks[R]:
        calls = zip(self._blocks, *per_block, strict=True)
        return LocalBlocks(list(map_in_order(lambda arguments: function(*arguments), calls)))

    def iter_results[R](self, function: Callable[[T], R]) -> Iterator[R]:
        return map_in_order(function, self._blocks)

    def select(self, indices: Sequence[int]) -> Blocks[T]:
        return LocalBlocks([self._blocks[index] for index in indices])
