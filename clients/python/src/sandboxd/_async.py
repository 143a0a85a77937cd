"""The same calls for asyncio. Each waits in a thread, and cancelling it closes its connection."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from ._sync import Command, CommandLine, Options, Session
from ._wire import Canceller, canceller

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


@contextlib.contextmanager
def _worker() -> Generator[ThreadPoolExecutor, None, None]:
    """A thread of the call's own. In asyncio's few shared ones, long commands would keep `kill` waiting."""
    watcher = Canceller()
    thread = ThreadPoolExecutor(1, initializer=functools.partial(_watch, watcher))
    try:
        yield thread
    finally:
        watcher.cancel()
        thread.shutdown(wait=False)


def _watch(watcher: Canceller) -> None:
    canceller.set(watcher)


async def _in_thread(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    with _worker() as thread:
        return await asyncio.wrap_future(thread.submit(call, *args, **kwargs))


class _Wrapper(Generic[S]):
    def __init__(self, plain: S) -> None:
        self._plain = plain


def _awaitable(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[_Wrapper[S], P], Coroutine[Any, Any, T]]:
    async def call(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _in_thread(method, self._plain, *args, **kwargs)

    call.__doc__ = method.__doc__
    return call


def _iterable(
    method: Callable[Concatenate[S, P], Generator[T, None, None]],
) -> Callable[Concatenate[_Wrapper[S], P], AsyncGenerator[T, None]]:
    async def each(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, None]:
        items = method(self._plain, *args, **kwargs)
        with _worker() as thread:
            try:
                while (item := await asyncio.wrap_future(thread.submit(lambda: next(items, None)))) is not None:
                    yield item
            finally:
                thread.submit(items.close)

    each.__doc__ = method.__doc__
    return each


class AsyncCommand(_Wrapper[Command]):
    """As `Command`. `AsyncSession.start` makes it."""

    @property
    def run_id(self) -> str:
        return self._plain.run_id

    read = _awaitable(Command.read)
    follow = _iterable(Command.follow)
    wait = _awaitable(Command.wait)
    write = _awaitable(Command.write)
    close_input = _awaitable(Command.close_input)
    resize = _awaitable(Command.resize)
    signal = _awaitable(Command.signal)
    kill = _awaitable(Command.kill)


def _opener(session: Callable[P, Session]) -> Callable[P, contextlib.AbstractAsyncContextManager[AsyncSession]]:
    @contextlib.asynccontextmanager
    async def opened(*args: P.args, **kwargs: P.kwargs) -> AsyncIterator[AsyncSession]:
        plain = await _in_thread(session, *args, **kwargs)
        try:
            yield AsyncSession(plain)
        finally:
            await asyncio.shield(_in_thread(plain.close))

    return opened


class AsyncSession(_Wrapper[Session]):
    """As `Session`, with `async with AsyncSession.open(...) as session`. Cancelling `run` or `stream` kills the command."""

    open = staticmethod(_opener(Session))

    @property
    def id(self) -> str:
        return self._plain.id

    @property
    def workdir(self) -> str:
        return self._plain.workdir

    async def start(self, command: CommandLine, **options: Unpack[Options]) -> AsyncCommand:
        """Leaves a command running in the background."""
        return AsyncCommand(await _in_thread(self._plain.start, command, **options))

    run = _awaitable(Session.run)
    stream = _iterable(Session.stream)
    read_file = _awaitable(Session.read_file)
    write_file = _awaitable(Session.write_file)
    changes = _awaitable(Session.changes)
    diff = _awaitable(Session.diff)
    undo = _awaitable(Session.undo)
    approvals = _awaitable(Session.approvals)
    approve = _awaitable(Session.approve)
    deny = _awaitable(Session.deny)
    propose = _awaitable(Session.propose)
