"""`python -m tools.fuzz TARGET [CORPUS_FOLDER] [libFuzzer's flags]`, with the `fuzz` extra installed."""

import os
import sys
import tempfile

import atheris

_FLAGS = ["-max_total_time=120", "-timeout=10", "-rss_limit_mb=1024", "-max_len=8192", "-print_final_stats=1"]
# pyarrow, which gives the expected answer, clears 2 GiB for a page that claims so many.
_OWN_FLAGS = {"parquet": ["-rss_limit_mb=5120", "-timeout=60"]}


def main() -> None:
    with atheris.instrument_imports(include=["hadoop_gpu", "tools"]):
        from tools.fuzz.seeds import TARGETS

    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
    (target, seeds), rest = TARGETS[sys.argv[1]], sys.argv[2:]
    corpus = rest.pop(0) if rest and not rest[0].startswith("-") else tempfile.mkdtemp(prefix="fuzz-")
    os.makedirs(corpus, exist_ok=True)
    for number, seed in enumerate(seeds):
        with open(os.path.join(corpus, f"seed-{number}"), "wb") as file:
            file.write(seed)
    atheris.Setup(
        [
            sys.argv[0],
            corpus,
            f"-artifact_prefix={corpus}/",
            *_FLAGS,
            *_OWN_FLAGS.get(sys.argv[1], ()),
            *rest,
        ],
        target,
    )
    atheris.Fuzz()


main()
