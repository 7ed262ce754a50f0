"""An ordinary pydoop job, one Python step per record. It travels with plain_mapper.py and centers.csv."""

from typing import Any

from plain_mapper import Step, mean_of
from pydoop.mapreduce import api, pipes


class Mapper(api.Mapper):
    def __init__(self, context: Any) -> None:
        super().__init__(context)
        self._context, self._step = context, Step("centers.csv")

    def map(self, context: Any) -> None:
        self._step.add(context.value)

    def close(self) -> None:
        for key, value in self._step.pairs():
            self._context.emit(key, value)


class Reducer(api.Reducer):
    def reduce(self, context: Any) -> None:
        context.emit(context.key, mean_of(list(context.values)))


def __main__() -> None:
    pipes.run_task(pipes.Factory(Mapper, reducer_class=Reducer))
