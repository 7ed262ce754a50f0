"""Conjugate gradient on the smooth model, and then rounding to valid settings on the exact one."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from hadoop_gpu.tuning.model import Model, Smooth
from hadoop_gpu.tuning.problem import NUMBERS, Knobs

Ladders = dict[str, list[Any]]
_RESTARTS, _RESTARTED_CHOICES, _ITERATIONS, _STEP = 3, 2, 15, 1e-4
# One default is given up only for this gain, and all of them only for one that a prediction can tell from none.
_LEAST_GAIN, _CREDIBLE_GAIN = 0.01, 0.05


def choices(model: Model, defaults: Knobs) -> Iterator[tuple[Knobs, Ladders]]:
    """Each way to choose the settings that are not numbers, with the numbers that it allows."""
    problem, rates = model.problem, model.rates
    may_compress = defaults.reducers and rates.hadoop.codec_ratio and not problem.is_given("compress")
    devices = [device for device in rates.devices if problem.shape.gpus or device == "cpu"]
    for compress, route, device in itertools.product(
        {defaults.compress, *([False, True] if may_compress else [])}, rates.feeds, devices
    ):
        yield (
            defaults._replace(compress=compress, route=route, device=device),
            problem.ladders(defaults, route, device),
        )


def valid_seconds(model: Model, knobs: Knobs, defaults: Knobs) -> Any:
    """Infinite where the containers could not hold the settings."""
    most = max(model.problem.overload(defaults), 1)
    return np.where(model.problem.overload(knobs) > most, np.inf, model.seconds(knobs))


def recommended(model: Model, defaults: Knobs) -> Knobs:
    best = best_settings(model, defaults)
    return best if model.seconds(best) < (1 - _CREDIBLE_GAIN) * model.seconds(defaults) else defaults


def best_settings(model: Model, defaults: Knobs) -> Knobs:
    random = np.random.default_rng(0)

    def attempt(choice: Knobs, ladders: Ladders, spread: float) -> tuple[float, Knobs, Ladders]:
        near = _descend(model, choice, ladders, random.normal(0, spread, len(NUMBERS)))
        return *_round(model, near, ladders, defaults), ladders

    found = sorted((attempt(*each, 0) for each in choices(model, defaults)), key=lambda each: each[0])
    for _, choice, ladders in found[:_RESTARTED_CHOICES] * _RESTARTS:
        found.append(attempt(choice, ladders, 2))
    seconds, best, ladders = min(found, key=lambda each: each[0])
    return _back_to_defaults(model, best, ladders, defaults, seconds * (1 + _LEAST_GAIN))


def _descend(model: Model, choice: Knobs, ladders: Ladders, start: np.ndarray) -> Knobs:
    """Each number is bounded by being the logistic function of a free one, on a logarithmic scale."""
    free = [name for name in NUMBERS if len(ladders[name]) > 1]
    choice = choice._replace(**{name: ladders[name][0] for name in NUMBERS})
    if not free:
        return choice
    low, high = (np.log([ladders[name][end] for name in free]) for end in (0, -1))
    smooth, nudges = model._replace(form=Smooth), np.vstack([np.zeros(len(free)), _STEP * np.eye(len(free))])

    def knobs_at(points: np.ndarray) -> Knobs:
        return choice._replace(**dict(zip(free, np.exp(low + (high - low) * expit(points)).T, strict=True)))

    def cost_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        knobs = knobs_at(point + nudges)
        penalty = Smooth.most(model.problem.overload(knobs), np.ones(len(nudges)))
        costs = np.log(smooth.seconds(knobs) * penalty)
        return costs[0], (costs[1:] - costs[0]) / _STEP

    options = {"maxiter": _ITERATIONS, "gtol": 2e-3}
    return knobs_at(minimize(cost_and_gradient, start[: len(free)], jac=True, method="CG", options=options).x)


def _round(model: Model, near: Knobs, ladders: Ladders, defaults: Knobs) -> tuple[float, Knobs]:
    """Moves to the best of the neighbouring valid settings until none is better, since waves and spills are steps."""
    values = [np.array(ladders[name], float) for name in NUMBERS]
    place = np.array(
        [np.abs(own - getattr(near, name)).argmin() for name, own in zip(NUMBERS, values, strict=True)]
    )
    reaches = [(-1, 0, 1) if len(own) > 1 else (0,) for own in values]
    moves, last = np.array(list(itertools.product(*reaches))), np.array(list(map(len, values))) - 1
    # A step that only pays further on is found by trying the whole of one ladder.
    lines = np.array(
        [
            [rung if axis == moved else -1 for axis in range(len(values))]
            for moved in range(len(values))
            for rung in range(len(values[moved]))
        ]
    )
    least = np.inf
    while True:
        places = np.vstack([np.clip(place + moves, 0, last), np.where(lines < 0, place, lines)])
        knobs = near._replace(
            **{name: own[at] for name, own, at in zip(NUMBERS, values, places.T, strict=True)}
        )
        seconds = valid_seconds(model, knobs, defaults)
        if not seconds.min() < least * (1 - 1e-6):
            return least, near._replace(
                **{name: ladders[name][at] for name, at in zip(NUMBERS, place, strict=True)}
            )
        least, place = float(seconds.min()), places[seconds.argmin()]


def _back_to_defaults(model: Model, best: Knobs, ladders: Ladders, defaults: Knobs, allowed: float) -> Knobs:
    if model.seconds(defaults) <= allowed:
        return defaults
    usual = model.problem.defaults([best.device], best.device)
    for name in ("route", "compress", *reversed(NUMBERS)):
        plainer = best._replace(**{name: getattr(usual, name)})
        is_possible = name not in ladders or getattr(usual, name) in ladders[name]
        if is_possible and valid_seconds(model, plainer, defaults) <= allowed:
            best = plainer
    return best
