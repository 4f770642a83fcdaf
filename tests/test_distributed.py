"""Real ranks on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, blobs, needs_mlx, run_python, small

from gram_mlx import GramClassifier

pytestmark = needs_mlx

MISMATCHES = {
    "another size": "n_components is 521 on rank",
    "another scaler": "scaler is",
    "another label type": "mix",
    "another task": "task is",
    "a bad setting": "now gamma is -1",
    "nobody has rows": "No rank has learned anything",
}
SCENARIOS = [
    "shards",
    "untracked",
    "one rank has it all",
    "shared rows",
    "tags",
    "numbers",
    "descriptions",
    "past int32",
    "all keep inputs",
    "one keeps none",
    *MISMATCHES,
    "a peer dies",
]


def free_ports(count):
    """`count` free ports in a row, below the range that the system hands to clients."""
    for first in range(20_000 + os.getpid() % 5000, 32_000, count):
        with ExitStack() as stack:
            try:
                for port in range(first, first + count):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
        return range(first, first + count)
    raise AssertionError("no free ports")


@contextmanager
def started(count, scenarios, folder):
    hosts = folder / "hosts.json"
    hosts.write_text(json.dumps([[f"127.0.0.1:{port}"] for port in free_ports(count)]))
    processes = [
        subprocess.Popen(
            [sys.executable, ROOT / "tests" / "rank.py", *scenarios],
            env=os.environ | {"MLX_HOSTFILE": str(hosts), "MLX_RANK": str(rank)},
            stdout=subprocess.PIPE,
        )
        for rank in range(count)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.slow)])
def ranks(request, tmp_path_factory):
    """What each rank printed. The last scenario kills a rank, so it gets a run of its own."""

    def run(scenarios):
        with started(request.param, scenarios, tmp_path_factory.mktemp("ring")) as processes:
            return [json.loads(p.communicate(timeout=180)[0] or "{}") for p in processes]

    return [a | b for a, b in zip(run(SCENARIOS[:-1]), run(SCENARIOS[-1:]), strict=True)]


@pytest.mark.parametrize("scenario", SCENARIOS[:3])
def test_every_rank_ends_with_the_one_process_model(ranks, scenario):
    from rank import LABELS, SIZE, X

    scaling = "standard" if scenario == "one rank has it all" else "l2"
    joint = small(SIZE, scaling=scaling).fit(X, LABELS)
    for results in ranks:
        assert results[scenario]["after"] == joint.digest()
        assert results[scenario]["predicted"] == joint.predict(X).tolist()
        assert results[scenario]["known"] == (0 if scenario == "untracked" else len(X))
        assert not results[scenario]["warnings"]


@pytest.mark.parametrize("scenario", ["tags", "numbers"])
def test_taggers_and_regressors_merge_with_their_examples(ranks, scenario):
    from rank import X, estimator, targets

    joint = estimator(scenario).fit(X, targets(scenario))
    for results in ranks:
        assert results[scenario]["after"] == joint.digest()
        assert results[scenario]["known"] == results[scenario]["kept"] == len(X)
        np.testing.assert_allclose(results[scenario]["predicted"], joint.predict(X), atol=1e-6)


def test_descriptions_merge_and_count_once(ranks):
    from rank import X, described, shard

    rows = np.concatenate([shard(rank, len(ranks)) for rank in range(len(ranks) - 1)])
    own = {f"class {rank}": str(50 + rank) for rank in range(len(ranks))}
    joint = described(rows, {"ant": "0"} | own)
    for results in ranks:
        assert results["descriptions"]["after"] == joint.digest()
        assert results["descriptions"]["predicted"] == joint.predict(X).tolist()


def test_inputs_cross_the_network_only_if_every_rank_keeps_them(ranks):
    from rank import X, shard

    for rank, results in enumerate(ranks):
        own = shard(rank, len(ranks)) if rank < len(ranks) - 1 else []
        assert results["all keep inputs"]["inputs"] == sorted(f"row {at}" for at in range(len(X)))
        assert results["one keeps none"]["inputs"] == sorted(f"row {at}" for at in own)
        assert results["one keeps none"]["kept"] == len(X)


def test_sums_that_pass_int32_only_together(ranks):
    from rank import doubled

    joint = doubled(19)
    for _ in ranks[1:]:
        joint.merge(doubled(19))
    assert {results["past int32"]["after"] for results in ranks} == {joint.digest()}


def test_ctrl_c_ends_the_wait_for_a_stalled_rank(tmp_path):
    with started(2, ["a peer stalls"], tmp_path) as (waiting, _):
        result = json.loads(waiting.communicate(timeout=40)[0])["a peer stalls"]
    assert result["error"].startswith("KeyboardInterrupt")
    assert result["after"] == result["before"]


def test_merging_leaves_no_thread(ranks):
    for results in ranks:  # The system may list the last one for a moment after it has ended.
        assert results["untracked"]["new_threads"] <= 1


def test_shared_rows_draw_a_warning(ranks):
    for results in ranks:
        assert f"share {5 * (len(ranks) - 1)} rows" in results["shared rows"]["warnings"][0]


@pytest.mark.parametrize("scenario", MISMATCHES)
def test_every_rank_refuses_together(ranks, scenario):
    for results in ranks:
        assert results[scenario]["error"].startswith("ValueError")
        assert MISMATCHES[scenario] in results[scenario]["error"]
        assert results[scenario]["after"] == results[scenario]["before"]


def test_a_dead_peer_leaves_the_local_model_whole(ranks):
    assert "a peer dies" not in ranks[-1]
    for results in ranks[:-1]:
        assert results["a peer dies"]["error"].startswith("ConnectionError: A peer failed")
        assert results["a peer dies"]["after"] == results["a peer dies"]["before"]


@pytest.mark.slow
def test_the_script_under_mlx_launch(tmp_path):
    X, y = blobs(3, 11, 3)
    np.savez(tmp_path / "features.npz", x_train=X, y_train=y)
    launch = [Path(sys.executable).with_name("mlx.launch"), "--backend", "ring"]
    ring = ["--hosts", "127.0.0.1", "-n", "2", "--starting-port", str(free_ports(2)[0])]
    script = [sys.executable, ROOT / "scripts" / "learn_sharded.py", "features.npz", "model"]
    done = subprocess.run(
        [*launch, *ring, "--", *script, "--components", "64"],
        cwd=tmp_path,
        input="",
        capture_output=True,
        text=True,
        timeout=180,
    )
    digest = small().fit(X, y).digest()
    assert done.stdout.count(digest) == 2, done.stderr
    assert GramClassifier.load(tmp_path / "model").digest() == digest


def test_outside_a_launch_there_is_no_quiet_group_of_one():
    code = """
        from gram_mlx import GramClassifier
        from gram_mlx.distributed import all_merge
        try:
            all_merge(GramClassifier())
        except ConnectionError as error:
            print(error)
    """
    assert "Start the script with mlx.launch" in run_python(code)
