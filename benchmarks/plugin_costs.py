"""What the plugin costs a pytest run."""

import random
import shutil

import workload

PYTEST = ["-m", "pytest", "-qq", "-p", "no:cacheprovider"]
# The meter reads the clock around every hook, so it is left out where hooks run for each test.
COLLECT = [*PYTEST, "-p", "meter", "--collect-only"]


def with_db(folder):
    return ["-p", "skipctl.plugin", "--skipctl-db", folder, "--skipctl-platform", "bmg"]


def _by_share(cost):
    return cost.cpu / (cost.cpu - cost.share)


def _warm(bench, *databases):
    (bench.folder / "empty").mkdir(exist_ok=True)
    for folder in databases:
        bench.python(*COLLECT, *with_db(folder), cwd="empty", statuses=[5])


def collection(bench):
    ids = workload.suite(100)
    workload.write_suite(bench.folder / "large", ids)
    exact = random.Random(3).sample(ids, 10_000)
    (bench.folder / "exact.txt").write_text("\n".join(exact))
    databases = [
        workload.write_database(
            bench.folder / "usual", workload.selectors(ids, 10_000), by_platform=True
        ),
        workload.write_database(
            bench.folder / "tenfold", workload.selectors(ids, 100_000), by_platform=True
        ),
        workload.write_database(bench.folder / "exact", exact),
    ]
    _warm(bench, *databases)
    bench.python(*COLLECT, cwd="large")  # writes the bytecode
    rival = ["-p", "pytest_skip.plugin", f"--skip-from-file={bench.folder / 'exact.txt'}"]
    plain, usual, tenfold, ours, theirs = bench.side_by_side(
        COLLECT, *([*COLLECT, *with_db(db)] for db in databases), [*COLLECT, *rival], cwd="large"
    )
    pairs = "whole process {:.3f}x of {:.1f} s".format
    bench.report(
        "collection time, by share",
        _by_share(usual),
        most=1.05,
        beside=pairs(usual.cpu / plain.cpu, plain.cpu),
    )
    bench.report(
        "collection memory",
        usual.megabytes / plain.megabytes,
        most=1.10,
        beside=f"of {plain.megabytes:.0f} MB",
    )
    bench.report(
        "share against pytest-skip's",
        ours.share / theirs.share,
        most=1.0,
        beside=f"{ours.share:.2f} s, {theirs.share:.2f} s",
    )
    bench.report(
        "ten times the selectors, by share",
        _by_share(tenfold),
        most=1.15,
        beside=pairs(tenfold.cpu / plain.cpu, plain.cpu),
    )


def against_dash_k(bench):
    ids = workload.suite(12)[:20_000]
    workload.write_suite(bench.folder / "small", ids)
    names = [test.rpartition("::")[2] for test in random.Random(4).sample(ids, 400)]
    database = workload.write_database(
        bench.folder / "keywords", [f"*{name}*" for name in names], 40
    )
    _warm(bench, database)
    expression = " and ".join(f"not {name}" for name in names)
    dash_k, ours = bench.side_by_side(
        [*COLLECT, "-k", expression], [*COLLECT, *with_db(database)], cwd="small"
    )
    bench.report("speed-up over -k with 400 entries", dash_k.cpu / ours.cpu, least=5)


def skipping(bench):
    ids = workload.suite(6)[:10_000]
    for name in ("ruled", "marked"):
        workload.write_suite(bench.folder / name, ids)
    for path in (bench.folder / "marked/tests").iterdir():
        mark = "import pytest\n\n@pytest.mark.skip(reason='known')\ndef check"
        path.write_text(path.read_text().replace("def check", mark))
    database = workload.write_database(bench.folder / "everything", ids)
    _warm(bench, database)
    marked, ruled = bench.side_by_side([*PYTEST, "marked"], [*PYTEST, "ruled", *with_db(database)])
    bench.report("running skipped tests, against a marker", ruled.cpu / marked.cpu, most=1.1)


def start_up(bench):
    ids = workload.suite(100)
    (bench.folder / "one").mkdir()
    (bench.folder / "one/test_one.py").write_text("def test_one(): pass\n")
    costs = {}
    for files in (1000, 4000):
        database = bench.folder / f"cold-{files}"
        workload.write_database(
            database, workload.selectors(ids, 10 * files), files, by_platform=True
        )
        shares = []
        for _ in range(bench.rounds):
            shutil.rmtree(bench.folder / "cache", ignore_errors=True)
            shares.append(bench.python(*COLLECT, *with_db(database), cwd="one").share)
        costs[files] = min(shares)
    bench.report("cold compilation", costs[1000], "s", most=1.5)
    bench.report("cold compilation of four times as much", costs[4000] / costs[1000], most=4.5)
    warm = [*COLLECT, *with_db(bench.folder / "cold-1000")]
    _warm(bench, bench.folder / "cold-1000")
    plain, ours, detecting, bare, helping = bench.side_by_side(
        COLLECT,
        warm,
        warm[:-2],
        ["-c", ""],
        ["-m", "skipctl", "--help"],
        cwd="one",
        rounds=7 * bench.rounds,
    )
    bench.report(
        "warm start-up, more than no plugin",
        (ours.cpu - plain.cpu) * 1000,
        "ms",
        most=100,
        beside=f"on {plain.cpu * 1000:.0f} ms; in its hooks {ours.share * 1000:.0f} ms",
    )
    bench.report(
        "detection, more than an override (wall)", detecting.wall - ours.wall, "s", most=0.15
    )
    bench.report("--help, more than bare Python", helping.cpu - bare.cpu, "s", most=0.15)
