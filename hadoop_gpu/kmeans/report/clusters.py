"""The cards that show one fit's clusters. `order` lists them from the largest down, and picks their colours."""

import numpy as np

from hadoop_gpu.kmeans.report.markup import aligned, card, count, name, number, percent, table
from hadoop_gpu.kmeans.report.plotting import Axis, Plot
from hadoop_gpu.kmeans.report.projection import Projection, spaced
from hadoop_gpu.kmeans.report.results import Fit, Run
from hadoop_gpu.kmeans.report.style import COLOURS

_MOST_NAMED, _MOST_COLUMNS = 16, 24  # In the table.
_MOST_LABELLED, _MOST_MARKED, _MOST_MARKED_CELLS = 40, 512, 1 << 18  # In the projection.


def scatter(projection: Projection, fit: Fit, order: np.ndarray) -> str:
    k = len(order)
    marked = order[: max(min(_MOST_MARKED, _MOST_MARKED_CELLS // projection.width), _MOST_NAMED)]
    points, centers = projection.points, projection.place(fit.centers[marked])
    labels = fit.sample_labels[projection.rows]
    titles = projection.titles
    if projection.width == 1:
        titles = [*titles, "Cluster"]
        points, centers = np.column_stack([points, labels]), np.column_stack([centers, marked])
    both = np.concatenate([points, centers])
    plot = Plot(Axis(titles[0], both[:, 0]), Axis(titles[1], both[:, 1], whole=projection.width == 1))
    colours = np.empty(k, np.intp)
    colours[order] = np.arange(k) % len(COLOURS)
    for colour in range(min(k, len(COLOURS))):
        plot.dots(f"sample c{colour}", *points[colours[labels] == colour].T)
    plot.dots("ring", *centers.T)
    plot.dots("centre", *centers.T)
    taken: list[tuple[int, int]] = []
    for cluster, (x, y) in zip(marked, plot.places(*centers.T) if k <= _MOST_LABELLED else [], strict=False):
        # A number goes above its centre, or else below, or else nowhere.
        for below, level in ((False, y - 35), (True, y + 35)):
            if all(abs(x - left) > 45 or abs(level - top) > 40 for left, top in taken):
                taken.append((x, level))
                plot.label((x, y), str(cluster), below)
                break

    note = f"{count(len(points), 'sampled record')}, coloured by cluster.{projection.note} Rings mark "
    note += "the centres." if len(marked) == k else f"the centres of the {len(marked):,} largest clusters."
    note += " Colours repeat." if k > len(COLOURS) else ""
    style = (
        "tall"
        + (" crowded" if k > _MOST_LABELLED else " busy" if k > 12 else "")
        + (" sparse" if len(points) <= 600 else "")
    )
    return card("projection", "Projection", note, plot.html("The sample and the centres on a plane", style))


def sizes(fit: Fit, order: np.ndarray) -> str:
    k, falling = len(order), fit.amounts[order]
    is_counted = fit.weights is None
    records = Axis("Records" if is_counted else "Weight", falling, from_zero=True, whole=is_counted)
    if k <= _MOST_NAMED:
        room = max(5 - k, 0) / 2  # Or one or two bars would fill the card.
        across = Axis("Cluster", [-0.3 - room, k - 0.7 + room])
        across.ticks = [(rank, str(cluster)) for rank, cluster in enumerate(order)]
        plot = Plot(across, records)
        for rank, (cluster, size) in enumerate(zip(order.tolist(), falling.tolist(), strict=True)):
            text = count(size, "record") if is_counted else f"weight {number(size, 5)}"
            plot.bar(f"c{rank % len(COLOURS)}", rank, size, f"Cluster {cluster}: {text}")
    else:
        ranks = spaced(k, 300)
        xs, ys = np.append(ranks, k).repeat(2), np.concatenate([[0], falling[ranks].repeat(2), [0]])
        plot = Plot(Axis("Clusters, largest first", xs, whole=True), records)
        plot.line("area", xs, ys)
        plot.line("line", xs[1:-1], ys[1:-1])
    note = f"{'The' if k == 1 else 'Each'} cluster has {count(int(falling[0]), 'record')}."
    if not is_counted:
        most, middle, least = (
            number(float(each), 5) for each in (falling[0], np.median(falling), falling[-1])
        )
        note = f"Total weights from {most} down to {least}, with a median of {middle}."
    elif falling[0] != falling[-1]:
        median = (int(falling[k // 2]) + int(falling[(k - 1) // 2])) / 2
        note = f"From {falling[0]:,} records down to {falling[-1]:,}, with a median of {median:,.0f}."
    if empty := int((falling == 0).sum()):
        note += f" {count(empty, 'cluster is', 'clusters are')} empty."
    shown = "The number of records in each cluster" if is_counted else "The total weight of each cluster"
    return card("sizes", "Cluster sizes", note, plot.html(shown))


def centres(run: Run, fit: Fit, order: np.ndarray) -> str:
    shown, names = order[:_MOST_NAMED], run.columns[:_MOST_COLUMNS]
    values, sample = fit.centers[shown, : len(names)].astype(float), run.sample[:, : len(names)]
    # Each column is brought within 1 of zero, so that squaring it is safe.
    units = np.maximum(np.abs(sample).max(axis=0), np.abs(values).max(axis=0))
    units[units == 0] = 1
    origin = sample[0] / units
    sample = sample / units - origin
    deviations = sample.std(axis=0)
    scores = (values / units - origin - sample.mean(axis=0)) / np.where(deviations > 0, deviations, np.inf)
    tints = np.digitize(scores, [-1.5, -0.5, 0.5, 1.5]).tolist()
    spreads = np.where(deviations > 0, deviations, np.ptp(values / units, axis=0) / 2) * units
    texts = [aligned(column, spread) for column, spread in zip(values.T.tolist(), spreads, strict=True)]

    rows, total = [], fit.amounts.sum() or 1
    for rank, cluster in enumerate(shown.tolist()):
        size, amount = int(fit.sizes[cluster]), float(fit.amounts[cluster])
        weight = "" if fit.weights is None else f"<td>{number(amount, 5)}</td>"
        cells = (
            f'<td class="t{tint}">{text[rank]}</td>' for tint, text in zip(tints[rank], texts, strict=True)
        )
        rows.append(
            f'<th scope="row"><i class="c{rank % len(COLOURS)}"></i>{cluster}</th>'
            f'<td>{size:,}</td>{weight}<td class="share">{percent(amount / total)}</td>{"".join(cells)}'
        )
    note = "In the input's units, largest cluster first."
    if len(shown) < len(order):
        note = f"The {len(shown)} largest of {len(order):,} clusters, in the input's units."
    if len(names) < len(run.columns):
        note += f" The first {len(names)} of {len(run.columns):,} columns."
    if values.size < fit.centers.size:
        note += " The rest are in <code>centers.csv</code>."
    note += (
        ' Tinted values lie <span class="t4">above</span> or <span class="t0">below</span> the sample\'s mean'
        " by over half a standard deviation."
    )
    heads = ["Cluster", "Records", *["Weight"] * (fit.weights is not None), "Share", *map(name, names)]
    return card("centres", "Centres", note, table("Centres", heads, rows))
