"""Puts the page together."""

import binascii
import hashlib

import numpy as np

from hadoop_gpu.kmeans.report import clusters, inertia
from hadoop_gpu.kmeans.report.markup import card, count, duration, escape, facts, name, number, percent
from hadoop_gpu.kmeans.report.projection import Projection, spaced
from hadoop_gpu.kmeans.report.results import Fit, Run
from hadoop_gpu.kmeans.report.style import STYLE

# These keep the page under 2 MB, whatever the run.
_MOST_PANELS, _MOST_DOTS, _MOST_INPUTS, _MOST_STEPS = 24, 48_000, 3, 24
_DEVICES = {"gpu": "GPU", "cpu": "CPU", "mixed": "GPU and CPU"}
_HOSTS = {"local": "one machine", "streaming": "Hadoop Streaming", "pipes": "Hadoop Pipes"}


def render(run: Run) -> str:
    """The whole page, to be written as UTF-8."""
    digest = binascii.b2a_base64(hashlib.sha256(STYLE.encode()).digest(), newline=False).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    title = "K-means report" + "".join(f": {escape(path)}" for path in run.inputs[:1])
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{STYLE}</style></head>\n"
        f"<body><main>{_header(run)}{_fits(run)}{_timings(run.timings)}</main></body></html>\n"
    )


def _header(run: Run) -> str:
    inputs = ", ".join(f"<code>{name(path, 160)}</code>" for path in run.inputs[:_MOST_INPUTS])
    if len(run.inputs) > _MOST_INPUTS:
        inputs += f" and {len(run.inputs) - _MOST_INPUTS:,} more"
    device, host = escape(_DEVICES.get(run.device, run.device)), escape(_HOSTS.get(run.host, run.host))
    note = f"Run on {host}, with the {device}."
    if run.skipped:
        note += f" <strong>{count(run.skipped, 'bad record was', 'bad records were')} skipped.</strong>"
    if run.scales is not None:
        note += " Columns are standardised: distances and inertia are in standard deviations."
    if run.weight_column is not None:
        note += f" Records are weighted by column <code>{name(run.weight_column)}</code>, and sampled by their weights."
    figures = {"Records": f"{run.records:,}", "Columns": f"{len(run.columns):,}"}
    if len(run.fits) == 1:
        figures |= _figures(run.fits[0])
    else:
        figures["Values of k"] = f"{len(run.fits):,}"
    figures["Passes"] = f"{run.passes:,}"
    if run.timings:
        figures["Time"] = duration(sum(seconds for _, seconds in run.timings))
    return f"<header><h1>K-means report</h1><p>{inputs}</p><p>{note}</p>{facts(figures)}</header>\n"


def _figures(fit: Fit) -> dict[str, str]:
    return {
        "Clusters": f"{len(fit.sizes):,}",
        "Inertia": number(fit.inertia, 5),
        "Converged": "Yes" if fit.converged else '<span class="warning">No</span>',
    }


def _fits(run: Run) -> str:
    if len(run.fits) == 1:
        return _cards(run, run.fits[0], Projection(run, _MOST_DOTS))
    bent = inertia.bend(run.fits)
    shown = sorted({*spaced(len(run.fits), _MOST_PANELS).tolist(), bent or 0})
    projection = Projection(run, _MOST_DOTS // len(shown))
    tabs = "".join(
        f'<input type="radio" name="k" id="fit-{index}"{" checked" if index == (bent or 0) else ""}>'
        f'<label for="fit-{index}">{len(run.fits[index].sizes):,}</label>'
        f'<div class="panel">{facts(_figures(run.fits[index]))}{_cards(run, run.fits[index], projection)}</div>\n'
        for index in shown
    )
    prompt = "Show k ="
    if len(shown) < len(run.fits):
        prompt = f"Of {len(run.fits):,} values, show k ="
    return f'{inertia.elbow(run.fits, bent)}<div class="tabs"><span>{prompt}</span>{tabs}</div>\n'


def _cards(run: Run, fit: Fit, projection: Projection) -> str:
    order = np.argsort(-fit.amounts, kind="stable")
    return (
        f"{clusters.scatter(projection, fit, order)}"
        f'<div class="pair">{clusters.sizes(fit, order)}{inertia.convergence(fit)}</div>'
        f"{clusters.centres(run, fit, order)}"
    )


def _timings(timings: list[tuple[str, float]]) -> str:
    if not timings:
        return ""
    repeats: dict[str, list[float]] = {}
    for step, seconds in timings:
        repeats.setdefault(step, []).append(seconds)
    steps = [
        (name(step) + (f" <small>{len(times):,} times</small>" if len(times) > 1 else ""), sum(times))
        for step, times in repeats.items()
    ]
    if len(steps) > _MOST_STEPS:
        kept = sorted(sorted(range(len(steps)), key=lambda index: -steps[index][1])[: _MOST_STEPS - 1])
        rest = sum(seconds for _, seconds in steps) - sum(steps[index][1] for index in kept)
        steps = [*(steps[index] for index in kept), (f"{len(steps) - len(kept):,} shorter steps", rest)]
    total, longest = sum(seconds for _, seconds in steps), max(seconds for _, seconds in steps)
    rows = "".join(
        f'<tr><th scope="row">{step}</th><td class="bar"><svg aria-hidden="true">'
        f'<rect width="{max(seconds / (longest or 1), 0.003):.1%}" height="100%" rx="2"/></svg></td>'
        f'<td>{duration(seconds)}</td><td class="share">{percent(seconds / (total or 1))}</td></tr>'
        for step, seconds in steps
    )
    return card("timings", "Where the time went", f"{duration(total)} in all.", f"<table>{rows}</table>")
