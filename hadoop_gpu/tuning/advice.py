"""The tuner's answer: each setting with its reason, the predicted times, and whether a GPU pays."""

import dataclasses
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.profiling import COMPUTING
from hadoop_gpu.tuning.model import Model, is_cached
from hadoop_gpu.tuning.problem import MB, Knobs
from hadoop_gpu.tuning.ranges import seconds_range
from hadoop_gpu.tuning.search import best_settings, recommended

_TITLES = {
    "tasks": "map tasks",
    "slots": "tasks at once on a node",
    "reducers": "reducers",
    "sort_mb": "sort buffer, MB",
    "spill_percent": "spill when this full",
    "merge_factor": "files merged at once",
    "batch_bytes": "batch, MB",
    "compress": "compress the shuffle",
    "route": "route",
    "device": "device",
}
_LOCAL = ("batch_bytes", "device")
# A GPU pays if it saves at least this share of the time.
_PAYS = 0.1
_SMALL_SAMPLE = 16 * MB


class Change(NamedTuple):
    setting: str
    meaning: str
    before: Any
    after: Any
    why: str


class Advice(NamedTuple):
    settings: dict[str, str]
    predicted_s: float
    default_predicted_s: float
    # None for a cluster that was only imagined.
    range_s: tuple[float, float] | None
    default_range_s: tuple[float, float] | None
    changes: list[Change]
    phases_s: dict[str, float]
    default_phases_s: dict[str, float]
    # None where no GPU could be measured.
    gpu_pays: bool | None
    gpu: str
    cluster: str
    input_bytes: int
    what_if: bool
    assumptions: list[str]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"changes": [change._asdict() for change in self.changes]}

    def as_text(self) -> str:
        kind = "What if (a prediction, never measured)" if self.what_if else "Prediction"
        lines = [f"{kind}: {self.input_bytes / 1e9:,.2f} GB on {self.cluster}", ""]
        lines.append(f"{'Setting':<28}{'Before':>8}{'After':>8}  Why")
        lines += [
            f"{each.meaning:<28}{each.before!s:>8}{each.after!s:>8}  {each.why}" for each in self.changes
        ]
        lines += ["", f"{'Predicted seconds':<28}{'Before':>12}{'After':>16}"]
        rows = {name: (self.default_phases_s[name], after) for name, after in self.phases_s.items()}
        rows["in all"] = self.default_predicted_s, self.predicted_s
        lines += [
            f"{name:<28}{old:>12,.2f}{new:>16,.2f}"
            for name, (old, new) in rows.items()
            if max(old, new) >= 0.005
        ]
        if self.range_s and self.default_range_s:
            spelled = (f"{low:,.1f} to {high:,.1f}" for low, high in (self.default_range_s, self.range_s))
            lines.append("{:<24}{:>16}{:>16}".format("nine times in ten", *spelled))
        lines += ["", self.gpu, *self.assumptions]
        if self.settings:
            is_changed = any(each.before != each.after for each in self.changes)
            title = (
                "For an input of this size:"
                if is_changed
                else "Nothing to change. At this size the settings are:"
            )
            lines += ["", title, " ".join(f"-D {name}={value}" for name, value in self.settings.items())]
        return "\n".join(lines)


def imagine(model: Model, changes: dict[str, int]) -> Model:
    """The same rates on another cluster or input. Several nodes, or other cores, mean YARN."""
    problem, own = model.problem, {name: value for name, value in changes.items() if name != "input"}
    shape = problem.shape._replace(**own)  # type: ignore[arg-type]
    if shape.nodes > 1 and problem.host == "local":
        raise Error("a local run has one node; to ask about a cluster, add --on streaming or --on pipes")
    if not shape.gpus and "cpu" not in model.rates.devices:
        raise Error(
            "the job was calibrated on a GPU alone; to ask about a cluster with none, leave --device out"
        )
    total = changes.get("input", problem.total_bytes)
    return model._replace(
        problem=dataclasses.replace(
            problem,
            shape=shape._replace(on_yarn=shape.on_yarn or shape.nodes > 1),
            total_bytes=total,
            files=max(problem.files * total // problem.total_bytes, 1),
        )
    )


def default_settings(model: Model) -> Knobs:
    return model.problem.defaults(
        [name for name in model.rates.devices if model.problem.shape.gpus or name == "cpu"]
    )


def advise(model: Model, measured: Model) -> Advice:
    """`measured` is the model before any `imagine`."""
    problem, defaults = model.problem, default_settings(model)
    best = recommended(model, defaults)
    before, after = (
        {name: round(float(s), 3) for name, s in model.phases(each).items()} for each in (defaults, best)
    )
    shown = (
        _LOCAL
        if problem.host == "local"
        else [name for name in _TITLES if defaults.reducers or name in ("tasks", "slots", "route", *_LOCAL)]
    )

    def rounded_range(knobs: Knobs) -> tuple[float, float] | None:
        low, high = seconds_range(model, knobs)
        return (round(low, 3), round(high, 3)) if problem.shape == measured.problem.shape else None

    return Advice(
        problem.settings(best, defaults),
        round(float(model.seconds(best)), 3),
        round(float(model.seconds(defaults)), 3),
        rounded_range(best),
        rounded_range(defaults),
        [_change(model, name, defaults, best) for name in shown],
        after,
        before,
        *_about_gpus(model, best),
        problem.shape.describe(),
        problem.total_bytes,
        model is not measured,
        _assumptions(model, measured),
    )


def _change(model: Model, name: str, defaults: Knobs, best: Knobs) -> Change:
    problem, (old, new) = model.problem, (getattr(each, name) for each in (defaults, best))
    if problem.is_given(name):
        why = "given"
    elif old == new:
        why = "no other value gains enough"
    else:
        undone = best._replace(**{name: old})
        with_it, without = model.phases(best), model.phases(undone)
        most = max(with_it, key=lambda phase: without[phase] - with_it[phase])
        saved = float(model.seconds(undone) - model.seconds(best))
        why = f"saves {saved:,.2f} s, most of it in {most}" if saved > 0 else "keeps within the memory"
    if name == "batch_bytes":
        old, new = (size // MB or size / MB for size in (old, new))
    if name == "slots" and best.device == "gpu":
        why += f"; {new / problem.shape.gpus:.3g} for each GPU"
    return Change(problem.name_of(name), _TITLES[name], old, new, why)


def _about_gpus(model: Model, best: Knobs) -> tuple[bool | None, str]:
    problem, devices = model.problem, model.rates.devices
    if _is_rough(model):
        return None, "The sample cannot tell whether a GPU pays."
    if len(devices) == 1:
        if "gpu" in devices:
            return None, "To learn whether the GPU pays, leave --device out."
        phases = model.phases(best)
        share = sum(float(phases.get(name, 0)) for name in (*COMPUTING, "reduce tasks")) / float(
            model.seconds(best)
        )
        verdict = (
            f"No GPU was measured, so the times are the CPU's. One could save at most {share:.0%} of them."
        )
        return (False if share < _PAYS else None), verdict
    shape, times = problem.shape._replace(gpus=max(problem.shape.gpus, 1)), {}
    for device, rates in devices.items():
        alone = Model(
            dataclasses.replace(problem, shape=shape), model.rates._replace(devices={device: rates})
        )
        times[device] = float(alone.seconds(best_settings(alone, default_settings(alone))))
    pays = times["gpu"] < (1 - _PAYS) * times["cpu"]
    verdict = f"A GPU {'pays' if pays else 'does not pay'} for this job"
    return pays, f"{verdict}: at best {times['gpu']:,.2f} s with it, and {times['cpu']:,.2f} s without."


def _assumptions(model: Model, measured: Model) -> list[str]:
    shape, found = model.problem.shape, []
    if not is_cached(model.problem):
        found.append(
            f"The input is larger than the memory. Each node's disks are taken to move {shape.disk / 1e6:,.0f} MB/s."
        )
    if shape.nodes > 1:
        found.append(
            f"Each node's network is taken to move {shape.network / 1e6:,.0f} MB/s, and to hold its own splits."
        )
    if shape.on_yarn and not measured.problem.shape.on_yarn:
        found.append(
            "Jobs and tasks are taken to start as quickly as under LocalJobRunner; YARN adds seconds to each."
        )
    if _is_rough(model):
        found.append(
            "The sample was too small for this size, so these times are guesses; calibrate on 100 MB or more."
        )
    return found


def _is_rough(model: Model) -> bool:
    return model.rates.output.size < min(_SMALL_SAMPLE, model.problem.total_bytes / 4)
