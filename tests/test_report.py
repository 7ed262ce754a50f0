"""The K-means report, read as a browser would parse it."""

import base64
import hashlib
import re
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from sklearn.decomposition import PCA

from hadoop_gpu.kmeans.report import Fit, Run, render

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Page(HTMLParser):
    """A tree of the page, whose every element must be closed in order and every mark lie in its plot."""

    def __init__(self, run):
        super().__init__()
        self.builder = TreeBuilder()
        self.source = render(run).encode()
        self.feed(self.source.decode())
        self.root = self.builder.close()
        for path in self.root.iter("path"):
            assert 0 <= places(path).min() <= places(path).max() <= 1000
        assert not re.search(rb"\b(nan|inf)\b", self.source)

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag in ("meta", "input"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def all(self, style, within=None):
        elements = (self.root if within is None else within).iter()
        return [element for element in elements if style in element.get("class", "").split()]

    def one(self, style, within=None):
        (element,) = self.all(style, within)
        return element

    def rows(self, style):
        return [[text(cell) for cell in row] for row in self.one(style).iter("tr")]

    def dots(self):
        return np.concatenate([places(path) for path in self.all("sample")])


def text(element):
    return "".join(element.itertext())


def places(path):
    return np.array(re.findall(r"-?\d+", path.get("d").replace("h0", "")), int).reshape(-1, 2)


def make_fit(sample, k, inertia=100.0, **changes):
    centers, labels = sample[np.arange(k) % len(sample)], np.arange(len(sample)) % k
    fit = Fit(centers, np.arange(1, k + 1), inertia, [2 * inertia, inertia], [], True, 0, labels)
    return fit._replace(**changes)


def make_run(sample, fits=None, **changes):
    columns = [f"x{column}" for column in range(sample.shape[1])]
    fits, timings = fits or [make_fit(sample, 3)], [("Summary pass", 0.4)]
    run = Run(["points.csv"], columns, 12345, 0, 3, "gpu", "local", None, sample, fits, timings)
    return run._replace(**changes)


def cloud(columns, rows=200):
    return np.random.default_rng(0).normal(size=(rows, columns)) * 0.7 ** np.arange(columns)


def test_the_page_stands_alone():
    page = Page(make_run(cloud(4)))
    titles = [text(title) for title in page.root.iter("h2")]
    assert titles == ["Projection", "Cluster sizes", "Convergence", "Centres", "Where the time went"]
    assert not re.search(
        rb"<script|<link|href|src=|url\(|@import|style=|//", page.source.split(b"<title>", 1)[1]
    )
    digest = base64.b64encode(hashlib.sha256(page.root.find(".//style").text.encode()).digest()).decode()
    policy = page.root.find(".//meta[@http-equiv='Content-Security-Policy']").get("content")
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")


def test_the_header_tells_what_happened():
    sample = cloud(3)
    run = make_run(sample, [make_fit(sample, 3, converged=False)], skipped=2, host="pipes", scales=np.ones(3))
    header = Page(run).root.find(".//header")
    facts = {text(term): text(value) for term, value in header.find("dl")}
    assert (facts["Records"], facts["Clusters"], facts["Converged"]) == ("12,345", "3", "No")
    assert all(words in text(header) for words in ["2 bad records", "Hadoop Pipes", "standardised"])


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("</title></svg><script>alert(1)</script>", None),
        ("\"'><b onclick=x>&amp; <!--", None),
        ("größe\u00a0東京 می\u200cشود", None),
        ("a\x00\n\x1b\x85\u202e\udc80", r"a\x00\n\x1b\x85\u202e\udc80"),
    ],
)
def test_names_stay_text(given, shown, columns):
    plain = make_run(cloud(columns))
    page = Page(plain._replace(columns=[given] * columns, inputs=[given], timings=[(given, 0.4)]))
    assert [element.tag for element in page.root.iter()] == [
        element.tag for element in Page(plain).root.iter()
    ]
    assert {text(element) for element in page.root.iter("bdi")} == {shown or given}
    assert page.rows("centres")[0][3:] == [shown or given] * columns
    assert text(page.root.find("head/title")).endswith(shown or given)


def test_two_columns_are_drawn_as_they_are():
    sample = np.array([[0.0, 0], [10, 100], [5, 25]])
    page = Page(make_run(sample, [make_fit(sample, 2)], columns=["width", "height"]))
    card = page.one("projection")
    assert (text(page.one("x-title", card)), text(page.one("y-title", card))) == ("width", "height")
    # Cluster 1 is the larger, so it has the first colour.
    assert places(page.one("c0", card)).tolist() == [[960, 40]]
    assert places(page.one("c1", card)).tolist() == [[40, 960], [500, 730]]
    assert places(page.one("centre", card)).tolist() == [[960, 40], [40, 960]]
    assert {text(tick): tick.get("y") for tick in page.all("y", card)}["100"] == "4.00%"


@pytest.mark.parametrize(("columns", "standardize"), [(3, False), (16, False), (16, True), (300, False)])
def test_components_agree_with_scikit_learn(columns, standardize):
    sample = cloud(columns) @ np.random.default_rng(1).normal(size=(columns, columns))
    scales = sample.std(axis=0) if standardize else None
    page = Page(make_run(sample, [make_fit(sample, 1)], scales=scales))
    peer = PCA(2, svd_solver="full")
    expected = peer.fit_transform(sample / scales if standardize else sample)
    for axis, title in enumerate(["x-title", "y-title"]):
        assert abs(np.corrcoef(page.dots()[:, axis], expected[:, axis])[0, 1]) > 0.9999
        assert f"({peer.explained_variance_ratio_[axis]:.1%} " in text(
            page.one(title, page.one("projection"))
        )
    assert places(page.one("centre")).tolist() == page.dots()[:1].tolist()


@pytest.mark.parametrize("columns", [1, 2, 5, 200])
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-300, 0), (1e300, 0), (4e307, 0)])
def test_offsets_and_magnitudes_leave_the_picture_alone(columns, factor, offset):
    sample = cloud(columns)
    moved = Page(make_run(sample * factor + offset))
    np.testing.assert_allclose(moved.dots(), Page(make_run(sample)).dots(), atol=1)
    ticks = [text(tick) for tick in moved.all("y", moved.one("projection"))]
    assert len(set(ticks)) == len(ticks) >= 2
    shown = np.array([float(row[3].replace(",", "")) for row in moved.rows("centres")[1:]])
    np.testing.assert_allclose((shown - offset) / factor, sample[2::-1, 0], atol=0.05)


def test_constant_columns_are_ignored():
    sample = cloud(3)
    padded = np.column_stack([sample, np.full(len(sample), 1e300), np.zeros(len(sample))])
    page = Page(make_run(padded, scales=np.array([1.0, 1, 1, 0, 0])))
    np.testing.assert_allclose(page.dots(), Page(make_run(sample)).dots(), atol=1)


@pytest.mark.parametrize("columns", [1, 2, 3, 200])
@pytest.mark.parametrize("value", [0, 5e-324, 7, -1.7e308])
def test_a_single_point(columns, value):
    sample = np.full((1, columns), float(value))
    page = Page(make_run(sample, [make_fit(sample, 1, 0.0, history=[0.0])], timings=[("Pass", 0.0)]))
    assert page.dots().tolist() == places(page.one("centre")).tolist() == [[500, 500]]


def test_sizes_and_centres_come_largest_first():
    sample = np.array([[1.5, -20], [2.5, 30], [4, 0]])
    page = Page(make_run(sample, [make_fit(sample, 3, sizes=np.array([1, 6000, 2000]))]))
    assert page.rows("centres") == [
        ["Cluster", "Records", "Share", "x0", "x1"],
        ["1", "6,000", "75.0%", "2.50", "30.0"],
        ["2", "2,000", "25.0%", "4.00", "0.0"],
        ["0", "1", "<0.1%", "1.50", "-20.0"],
    ]
    large, middle, tiny = (int(bar.get("height")) for bar in page.one("sizes").iter("rect"))
    assert large == 3 * middle and 0 < tiny < 10


@pytest.mark.parametrize("passes", [1, 2, 300])
def test_convergence_shows_every_pass(passes):
    sample, history = cloud(2), np.linspace(100, 150, passes)[::-1].tolist()
    fit = make_fit(sample, 3, history=history, restarts=[110.0, 100.0], empty_clusters_moved=2)
    page = Page(make_run(sample, [fit]))
    card = page.one("convergence")
    heights = places(page.one("line", card))[:, 1]
    assert (
        len(heights) == passes
        and heights[-1] == (1000 if passes > 1 else 40)
        and (np.diff(heights) > 0).all()
    )
    assert "2 empty clusters" in text(card) and "the worst 10% more" in text(card)


@pytest.mark.parametrize(
    ("inertias", "bend"),
    [([900, 400, 150, 20, 18, 17], 4), ([900, 500, 0, 0, 0, 0], 3), ([600, 300, 200, 150, 120, 100], None)],
)
def test_several_k_get_an_elbow_and_open_at_its_bend(inertias, bend):
    sample = cloud(3)
    page = Page(make_run(sample, [make_fit(sample, k, float(value)) for k, value in enumerate(inertias, 1)]))
    assert len(places(page.one("point", page.one("elbow")))) == 6
    assert (f"after k = {bend}." if bend else "no clear bend") in text(page.one("elbow"))
    _, *tabs = page.one("tabs")
    assert len(tabs) == 18
    for k, (radio, label, panel) in enumerate(zip(tabs[::3], tabs[1::3], tabs[2::3], strict=True), 1):
        assert (label.get("for"), text(label)) == (radio.get("id"), str(k))
        assert ("checked" in radio.attrib) == (k == (bend or 1))
        assert len(places(page.one("centre", panel))) == k


def test_an_inertia_that_overflowed_is_put_in_words():
    sample = cloud(3) * 1e200
    page = Page(make_run(sample, [make_fit(sample, k, np.inf, restarts=[np.inf] * 2) for k in (2, 3, 4)]))
    assert "too large" in text(page.one("elbow")) and "out of range" in text(page.all("convergence")[0])


def test_timings_add_up_repeated_steps():
    timings = [("Summary pass", 0.5), ("Full pass", 1.0), ("Full pass", 0.5)]
    assert Page(make_run(cloud(2), timings=timings)).rows("timings") == [
        ["Summary pass", "", "500 ms", "25.0%"],
        ["Full pass 2 times", "", "1.5 s", "75.0%"],
    ]


@pytest.mark.parametrize(
    ("columns", "ks"), [(4096, [100_000]), (4096, range(5000, 100_001, 5000)), (30, range(500, 700))]
)
def test_size_and_memory_are_bounded(columns, ks):
    sample = np.random.default_rng(0).normal(size=(4000, columns))
    history = np.linspace(200, 100, 300).tolist()
    fits = [
        make_fit(sample[:, :1], k, centers=np.broadcast_to(sample[0], (k, columns)), history=history)
        for k in ks
    ]
    steps = [(f"Step {step}", 1.0) for step in range(1000)]
    run = make_run(
        sample, fits, columns=['"\udc80' * 5000] * columns, inputs=["a" * 5000] * 999, timings=steps
    )
    tracemalloc.start()
    try:
        size, peak = len(render(run).encode()), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size < 2_000_000 and peak < 100_000_000


def test_it_imports_little():
    script = """
import sys, numpy as np
before = set(sys.modules)
from hadoop_gpu.kmeans.report import Fit
from hadoop_gpu.kmeans.report import Run
from hadoop_gpu.kmeans.report import render
rows = np.eye(16)
fit = Fit(rows, np.ones(16, int), 1.0, [1.0], [], True, 0, np.arange(16))
render(Run([], ["x"] * 16, 16, 0, 1, "cpu", "local", None, rows, [fit], []))
print(*set(sys.modules) - before)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names == {"hadoop_gpu"}
