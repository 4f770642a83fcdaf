"""What is compared with what. A suite is a list of comparisons, which name the jobs to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gram_mlx._system.hardware import cores

from .data import Work
from .jobs import Job
from .meter import SHOTS
from .ours import TAGS, TARGETS

OURS, SKLEARN, PYTORCH = "gram-mlx", "scikit-learn", "PyTorch stream"
TOTAL, PEAK = "learn_and_solve_s", "learn_peak_mb"


@dataclass(frozen=True)
class Comparison:
    """A reading of `over` divided by the same of `under` or, with no `under`, the reading alone."""

    work: str
    reading: str
    over: Job
    under: Job | None = None
    at_least: float | None = None
    at_most: float | None = None


Suite = Iterator[Comparison]


def learn(work: Work) -> Suite:
    ours, peer = _ours(work), Job(SKLEARN, "peers.scikit_learn", work)
    yield Comparison("learn and solve", TOTAL, peer, ours, at_least=2.4)
    yield Comparison("its peak RSS", PEAK, ours, at_most=800)
    yield Comparison("its peak RSS", PEAK, peer, ours)
    yield Comparison("predict the test set", "predict_s", peer, ours, at_least=2)
    yield Comparison("predict one row", "predict_one_s", peer, ours, at_least=1)


def shots(work: Work) -> Suite:
    ours = Job(f"{OURS}, few shots", "ours.few_shots", work)
    peer = Job(f"{SKLEARN}, few shots", "peers.scikit_learn_few_shots", work)
    for count in SHOTS:
        title = f"{count} examples a class, fit and predict"
        yield Comparison(title, f"{count}_shots_s", peer, ours, at_least=1.2)


def sizes(work: Work) -> Suite:
    rows = {"sizes": sample_sizes(work)}
    ours = Job(f"{OURS}, by size", "ours.by_size", work, rows)
    peer = Job(f"{SKLEARN}, by size", "peers.scikit_learn_by_size", work, rows)
    for size in rows["sizes"]:
        least = 2 if size >= work.n_components / 5 else None
        yield Comparison(f"learn {size:,} rows and solve", f"{size}_rows_s", peer, ours, least)


def sample_sizes(work: Work) -> list[int]:
    """On both sides of R, where the dual gives way to the primal."""
    wanted = [work.n_components * percent // 100 for percent in (5, 20, 50, 90, 100, 110, 200)]
    return [size for size in wanted if size < work.rows]


def update(work: Work) -> Suite:
    solved = Job(f"{OURS}, in memory", "ours.add_classes", work, {"file": "model"})
    loaded = Job(f"{OURS}, loaded", "ours.add_to_loaded", work, {"file": "model"})
    yield Comparison("add a class of 20 and predict", "add_class_s", solved)
    yield Comparison("save", "save_s", solved)
    yield Comparison("load and predict a row", "load_s", loaded)
    yield Comparison("load, add a class of 20 and predict", "load_and_add_s", loaded)


def two_cores(work: Work) -> Suite:
    ours = _ours(work)
    one = replace(ours, name=f"{OURS}, one core", cores=1)
    two = ours if cores() == 2 else replace(ours, name=f"{OURS}, two cores", cores=2)
    if cores() > 1:
        yield Comparison("learn and solve, two cores against one", TOTAL, one, two, at_least=1.8)


def tasks(work: Work) -> Suite:
    tagger = Job(f"GramTagger, {TAGS} tags", "ours.learn_tags", work)
    regressor = Job(f"GramRegressor, {TARGETS} targets", "ours.learn_numbers", work)
    for job in (tagger, regressor):
        yield Comparison("time to learn and solve", TOTAL, job, _ours(work), at_most=1.15)
        yield Comparison("of that, time in partial_fit", "accumulate_s", job, _ours(work))


def peers(work: Work) -> Suite:
    """PyTorch, and what an install without a compiler gets."""
    blas = Job(f"{OURS}, BLAS", "ours.learn", work, {"backend": "blas"})
    for job in (Job(PYTORCH, "peers.pytorch_stream", work), blas):
        yield Comparison("learn and solve", TOTAL, job, _ours(work))


def sweep(work: Work) -> Suite:
    for job in sweep_jobs(work):
        if job.name != OURS:
            yield Comparison("time to learn and solve", TOTAL, job, _ours(work))


def sweep_jobs(work: Work) -> Iterator[Job]:
    for tenths in (1, 2, 4, 10, 20):
        size = work.n_components * tenths // 10
        other = Job(f"{OURS}, R = {size:,}", "ours.learn", replace(work, n_components=size))
        yield _ours(work) if tenths == 10 else other


def growth(work: Work) -> Suite:
    """Ten times the job, at two fifths of R. The data is made up."""
    rows = work.rows * 2 // 5
    work = replace(work, features=None, n_components=work.n_components * 2 // 5, rows=rows)
    few = replace(work, classes=max(2, rows // 40))
    base = Job(f"{rows:,} rows in {few.classes:,} classes", "ours.learn", few)
    longer = replace(base, name=f"{10 * rows:,} rows", arguments={"passes": 10})
    wider = Job(
        f"{10 * few.classes:,} classes", "ours.learn", replace(few, classes=10 * few.classes)
    )
    for job in (longer, wider):
        yield Comparison(f"time at R = {work.n_components:,}", TOTAL, job, base)
        yield Comparison("its peak RSS", PEAK, job, base)
    many, one = (Job(f"calls of {n:,}", "ours.single_rows", work, {"size": n}) for n in (1, 1000))
    yield Comparison("time to learn 1,000 rows", "calls_s", many, one, at_most=2)


def _ours(work: Work) -> Job:
    return Job(OURS, "ours.learn", work)


#: These are run in every turn, and the others in the first alone.
HEADLINE = ("learn", "sizes", "shots", "update", "cores", "tasks")
SUITES: dict[str, Callable[[Work], Suite]] = {
    "learn": learn,
    "sizes": sizes,
    "shots": shots,
    "update": update,
    "cores": two_cores,
    "tasks": tasks,
    "peers": peers,
    "sweep": sweep,
    "growth": growth,
}


def jobs_in_turn(names: list[str], work: Work, turns: int) -> Iterator[Job]:
    """Contenders take turns, so that a drift in the machine's speed falls on all alike."""
    for turn in range(turns):
        due = [name for name in names if turn == 0 or name in HEADLINE]
        pairs = [(each.over, each.under) for name in due for each in SUITES[name](work)]
        yield from {job.name: job for pair in pairs for job in pair if job}.values()
