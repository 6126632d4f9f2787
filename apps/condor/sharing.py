"""Has every process read its share of the files, and streams what they yield to MAIN."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import pypilot as pi
from pypilot.progress import LoadProgress
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece

Result = TypeVar("Result")
Reader = Callable[[list[Piece], LoadProgress | None], Iterator[Result]]

_SECONDS_A_BATCH = 0.5


def _batchs(results: Iterator[Result]) -> Iterator[list[Result]]:
    """Gather results, since every large write waits for MAIN to pause in its own reading."""
    batch = []
    began = time.monotonic()
    for result in results:
        batch.append(result)
        if time.monotonic() - began > _SECONDS_A_BATCH:
            yield batch
            batch, began = [], time.monotonic()
    yield batch


def read_shared(
    pilot: pi.Pilot,
    plan: Callable[[int], tuple[Reader[Result], list[list[Piece]]]],
    collect: Callable[[Result], None],
    show_progress: bool | None,
) -> None:
    """Run the reader on the shares that `plan` returns. Only MAIN plans, collects and returns.

    MAIN reads a share too, and takes what workers have sent after each result of its own, so
    the reader should yield often. Of several input errors, the earliest in the files is raised.
    """

    def results(
        read: Reader[Result] | None, pieces: list[Piece], progress: LoadProgress | None
    ) -> Iterator[Result | InputError]:
        try:
            yield from read(pieces, progress) if read else ()
        except InputError as error:
            yield error

    def work(index: int) -> None:
        read, pieces = shares.read("%o")
        for batch in _batchs(results(read, pieces, None)):
            outboxes[index].write("%o", batch)
        outboxes[index].close()

    def take(result: Result | InputError) -> None:
        # After an error the workers are still heard out, so that the job ends in good order.
        if isinstance(result, InputError):
            errors.append(result)
        elif not errors:
            try:
                collect(result)
            except InputError as error:
                errors.append(error)

    def receive(select: Callable[[], int | None]) -> None:
        try:
            while outboxes and (index := select()) is not None:
                for result in outboxes[index].read("%o"):
                    take(result)
        except pi.ChannelClosed:
            pass

    errors: list[InputError] = []
    workers = [pilot.process(work, i, name=f"reader {i + 1}") for i in range(pilot.size - 1)]
    shares = pilot.scatterer(pi.MAIN, workers, name="shares")
    outboxes = [pilot.channel(worker, pi.MAIN) for worker in workers]
    inbox = pilot.selector(outboxes, name="results")

    with pilot.start():
        try:
            read, (own, *others) = plan(pilot.size)
        except InputError as error:
            errors.append(error)
            read, own, others = None, [], [[] for _ in workers]
        shares.scatter("%o", [(read, pieces) for pieces in others])
        total = sum(piece.size for piece in own)
        with LoadProgress("condor-report: reading", total, show_progress) as progress:
            for result in results(read, own, progress):
                take(result)
                receive(inbox.try_select)
            receive(inbox.select)
    if errors:
        raise min(errors, key=lambda error: error.position)
