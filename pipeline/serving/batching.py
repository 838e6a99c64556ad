"""Answering together the requests that came in while the last ones were being answered. None waits for another."""

import asyncio
from itertools import groupby

from ...storage.manifest import Json
from .predictor import Predictor
from .request import Request

MOST_TOGETHER = 32


class Batcher:
    def __init__(self) -> None:
        self._waiting: list[tuple[Predictor, Request, asyncio.Future[Json | None]]] = []

    def answer(self, predictor: Predictor, request: Request) -> "asyncio.Future[Json | None]":
        """None if the request is to be answered alone."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)  # after the other requests that this turn of the loop has read
        future = loop.create_future()
        self._waiting.append((predictor, request, future))
        if len(self._waiting) == MOST_TOGETHER:
            self._answer_all()
        return future

    def _answer_all(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            for predictor, own in groupby(waiting, key=lambda one: one[0]):
                _, requests, futures = zip(*own)
                for future, answer in zip(futures, predictor.answer_together(requests) if len(requests) > 1 else ()):
                    if not future.done():
                        future.set_result(answer)
        finally:
            for _, _, future in waiting:
                if not future.done():
                    future.set_result(None)
