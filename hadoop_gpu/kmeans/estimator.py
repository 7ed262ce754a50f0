"""K-means with scikit-learn's conventions. scikit-learn itself is not needed."""

import contextlib
import inspect
import math
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from hadoop_gpu.api.dataset import Dataset
from hadoop_gpu.errors import DeviceError, Error
from hadoop_gpu.formats.tables.columns import Finder, Layout
from hadoop_gpu.formats.tables.side_inputs import match_columns
from hadoop_gpu.kmeans import features, fitting, passes, weights
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.settings import FIRST_FILE_COLUMNS

_COPIED_NUMBERS = 1 << 22


class _InvalidInput(Error, ValueError):
    pass


class _NotFitted(_InvalidInput, AttributeError):
    pass


class KMeans:
    """`X` is a path, a list of paths, or anything that NumPy takes as a table of numbers.

    `sample_weight` has a number for each row in memory, or is a string that names or numbers a column of `X`.

    After `fit`: `cluster_centers_`, `inertia_`, `n_iter_`, `n_features_in_`, `scale_` and, if `X` was in memory,
    `labels_`. If its columns have names, also `feature_names_in_`.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        standardize: bool = False,
        columns: Sequence[str | int] | str | None = None,
        on: str = "local",
        device: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_clusters, self.init, self.max_iter, self.tol = n_clusters, init, max_iter, tol
        self.n_init = n_init
        self.random_state, self.standardize, self.columns = random_state, standardize, columns
        self.on, self.device, self.settings, self.verbose = on, device, settings, verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - self.get_params().keys():
            raise _InvalidInput(f"KMeans has no parameter {min(unknown)!r}")
        vars(self).update(parameters)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._reading(X, self.on, None, sample_weight) as reader:
            (model,) = fitting.fit(reader, self._plan(reader.layout.names), fitting.Progress())
            for name in ("labels_", "feature_names_in_"):
                vars(self).pop(name, None)
            self.cluster_centers_ = model.centers
            self.inertia_ = model.inertia
            self.n_iter_ = model.iterations
            self.scale_, self.n_features_in_ = reader.scales, len(reader.scales)
            self._layout = reader.layout
            if reader.layout.names:
                self.feature_names_in_ = np.array(reader.layout.names, object)
            if not _is_paths(X):
                self.labels_ = self._labels(reader, X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's cluster, in order. It runs on this machine, and the answer must fit in memory."""
        with self._reading_again(X, "local") as reader:
            return self._labels(reader, X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        self.fit(X, y, sample_weight)
        return self.predict(X) if _is_paths(X) else self.labels_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        with self._reading_again(X, self.on if _is_paths(X) else "local", sample_weight) as reader:
            plan = fitting.FitOptions(self.cluster_centers_, 0, 0, 0, False)
            return -fitting.fit(reader, plan, fitting.Progress())[0].inertia

    def transform(self, X: Any) -> np.ndarray:
        """Each row's distance to every centre. It is for rows in memory, and runs in NumPy."""
        if _is_paths(X):
            raise _InvalidInput("transform takes rows in memory, as its answer is k numbers for each")
        with self._reading_again(X, "local") as reader:
            rows = _as_array(X)[:, reader.layout.positions]
        return np.stack(
            [np.linalg.norm((rows - each) / self.scale_, axis=1) for each in self.cluster_centers_], 1
        )

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).transform(X)

    def __repr__(self) -> str:
        defaults = inspect.signature(KMeans).parameters
        texts = {name: repr(value) for name, value in self.get_params().items()}
        return f"KMeans({', '.join(f'{n}={text}' for n, text in texts.items() if text != repr(defaults[n].default))})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags("clusterer", TargetTags(required=False), TransformerTags())

    def _plan(self, data_names: list[str] | None) -> fitting.FitOptions:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(7))
        restarts = 1 if self.n_init == "auto" else _whole("n_init", self.n_init, 1)
        max_iter = None if self.max_iter is None else _whole("max_iter", self.max_iter, 0)
        if not (isinstance(self.tol, numbers.Real) and 0 <= self.tol < math.inf):
            raise Error(f"tol must be a number from 0 up, not {self.tol!r}")
        start: Any = [_whole("n_clusters", self.n_clusters, 1)]
        if not (isinstance(self.init, str) and self.init == "k-means++"):
            start = np.asarray(self.init)
            if start.ndim != 2 or len(start) != self.n_clusters:
                raise Error(f"init must be 'k-means++', or {self.n_clusters} rows of centres")
            if names := _names(self.init):
                start = start[:, match_columns("init", names, data_names, are_centres=True)]
        seed = _whole("random_state", 0 if seed is None else seed, 0)
        return fitting.FitOptions(start, max_iter, self.tol, seed, bool(self.standardize), restarts)

    def _chosen_columns(self, X: Any, sample_weight: Any) -> dict[str, str]:
        columns = self.columns
        if columns is None and hasattr(X, "dtypes") and hasattr(X, "columns"):
            labels: Sequence[str | int] = _names(X) or range(len(X.columns))
            weights = _column_of(X, sample_weight) if isinstance(sample_weight, str) else None
            columns = [labels[at] for at, kind in enumerate(X.dtypes) if _is_numeric(kind) and at != weights]
        if columns is None or isinstance(columns, str):
            return {"hadoop_gpu.columns": columns} if columns else {}
        return {"hadoop_gpu.columns": ",".join('"' + str(each).replace('"', '""') + '"' for each in columns)}

    def _labels(self, reader: Reader, X: Any) -> np.ndarray:
        state = reader.survey("Labels", **passes.stacked([self.cluster_centers_]), labels=True)
        places, labels = state["labels"]
        labels = labels[np.argsort(places, kind="stable")]
        if not reader.last.skipped:
            return labels
        if _is_paths(X):
            raise Error("rows were skipped, so labels would not line up with rows; use `hadoop-gpu label`")
        whole = np.full(len(labels) + reader.last.skipped, -1)
        chosen = np.ma.masked_invalid(_as_array(X)[:, reader.layout.positions])
        whole[~np.ma.getmaskarray(chosen).any(axis=1)] = labels
        return whole

    @contextlib.contextmanager
    def _reading_again(self, X: Any, host: str, sample_weight: Any = None) -> Iterator[Reader]:
        if not hasattr(self, "cluster_centers_"):
            raise _NotFitted("this KMeans is not fitted yet; call fit first")
        with self._reading(X, host, self._layout, sample_weight) as reader:
            reader.scales = self.scale_
            yield reader

    @contextlib.contextmanager
    def _reading(self, X: Any, host: str, layout: Layout | None, sample_weight: Any) -> Iterator[Reader]:
        """With a model's layout, it reads that model's columns."""
        named = sample_weight if isinstance(sample_weight, str) else None
        try:
            columns = (
                {FIRST_FILE_COLUMNS: layout.for_other_files()} if layout else self._chosen_columns(X, named)
            )
            settings = {**(self.settings or {}), **columns}
            options: dict[str, Any] = {
                "on": host,
                "device": self.device,
                "settings": settings,
                "verbose": self.verbose,
            }
            if _is_paths(X):
                if named is None and sample_weight is not None:
                    raise Error(
                        "for files, sample_weight must be a string: the name or number of one of their columns"
                    )
                with Dataset(X, **options) as data, data._console.running():
                    yield Reader(data, features.id_columns, named)
            elif sample_weight is None:
                with Dataset._of_array(_as_array(X), _names(X), **options) as data, data._console.running():
                    yield Reader(data)
            else:
                with _weighted_rows(X, sample_weight, options) as reader:
                    yield reader
        except DeviceError:
            raise
        except Error as error:
            raise _InvalidInput(str(error)) from None


@contextlib.contextmanager
def _weighted_rows(X: Any, sample_weight: Any, options: dict[str, Any]) -> Iterator[Reader]:
    """Reads a copy of the features that has the weights as one more column."""
    array, named = _as_array(X), sample_weight if isinstance(sample_weight, str) else None
    with Dataset._of_array(array, _names(X), **options | {"verbose": False}) as data:
        layout = Reader(data, None, named).layout
    count = len(layout.positions)
    table, step = np.empty((len(array), count + 1)), max(_COPIED_NUMBERS // count, 1)
    table[:, count] = _as_weights(
        sample_weight if named is None else array[:, _column_of(X, named)], len(array)
    )
    for at in range(0, len(array), step):
        table[at : at + step, :count] = _as_floats(array[at : at + step, layout.positions])
    names = layout.names and [*layout.names, "(sample_weight)"]
    settings = options["settings"] | {
        FIRST_FILE_COLUMNS: "",
        "hadoop_gpu.id.column": "",
        "hadoop_gpu.columns": f"0-{count}",
    }
    with Dataset._of_array(table, names, **options | {"settings": settings}) as data, data._console.running():
        reader = Reader(data, None, names[-1] if names else str(count))
        reader.layout = layout
        yield reader


def _column_of(X: Any, label: str) -> int:
    names = _names(X)
    return Finder("X", tuple(names) if names else None, np.shape(X)[1]).one(label)


def _as_floats(values: Any) -> np.ndarray:
    """A masked number becomes NaN."""
    return np.ma.filled(np.asanyarray(values, np.float64), np.nan)


def _as_weights(given: Any, count: int) -> np.ndarray:
    try:
        if np.iscomplexobj(given := np.asanyarray(given)):
            raise TypeError("they are complex")
        values = _as_floats(given)
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"sample_weight must be real numbers: {error}") from None
    if values.shape not in ((), (count,)):
        raise Error(
            f"sample_weight must have one number for each of the {count:,} rows, but its shape is {values.shape}"
        )
    values = np.broadcast_to(values, count)
    for row in np.flatnonzero(~((values >= 0) & (values <= weights.MOST_WEIGHT)))[:1]:
        found = "NaN or missing" if np.isnan(values[row]) else values[row]
        raise Error(f"{weights.WANTED}, but sample_weight is {found} for row {row} (from 0)")
    return values


def _is_paths(X: Any) -> bool:
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, str | os.PathLike)


def _names(X: Any) -> list[str] | None:
    """Without padding, as in a file's header."""
    names = list(getattr(X, "columns", []))
    return (
        [name.strip(" ") for name in names]
        if names and all(isinstance(name, str) for name in names)
        else None
    )


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
        raise Error(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def _is_numeric(kind: Any) -> bool:
    return getattr(kind, "kind", "f") in "iufb"


def _as_array(X: Any) -> np.ndarray:
    try:
        if hasattr(X, "iloc") and X.ndim == 2 and not all(map(_is_numeric, X.dtypes)):
            # A data frame's other columns keep their places, as gaps.
            array, kept = np.full(X.shape, np.nan), np.flatnonzero(list(map(_is_numeric, X.dtypes)))
            array[:, kept] = X.iloc[:, kept].to_numpy(float, na_value=np.nan)
            return array
        array = np.asanyarray(X)
        array = array.astype(np.float64) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise Error(f"X must be a dense table of numbers: {error}") from None
    if array.ndim != 2:
        raise Error(f"X must have two dimensions, but its shape is {array.shape}")
    return array
