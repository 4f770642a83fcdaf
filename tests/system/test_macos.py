"""What a Mac would answer, passed in. None of this needs one."""

import os
import warnings

import pytest
from threadpoolctl import ThreadpoolController

from gram_mlx._system import cores, hardware

#: threadpoolctl finds no library where NumPy uses Accelerate.
ACCELERATE = ThreadpoolController().select(internal_api="accelerate-unseen")
M2_8GB = {"device_name": "Apple M2", "max_recommended_working_set_size": 5_726_633_984}


@pytest.mark.parametrize(
    ("levels", "counted"),
    [
        pytest.param({"Performance": 4, "Efficiency": 6}, 4, id="M4"),
        pytest.param({"Super": 4, "Efficiency": 6}, 4, id="M5"),
        pytest.param({"Super": 6, "Performance": 12}, 18, id="M5 Max"),
        pytest.param({"Standard": 3}, 3, id="one level"),
        pytest.param({}, os.cpu_count(), id="no levels"),
    ],
)
def test_all_but_efficiency_cores_count(monkeypatch, levels, counted):
    answers = {"hw.nperflevels": str(len(levels) or "")}
    for level, (name, number) in enumerate(levels.items()):
        answers |= {f"hw.perflevel{level}.name": name, f"hw.perflevel{level}.logicalcpu": number}
    monkeypatch.setattr(hardware, "sysctl", lambda name: str(answers[name]))
    assert hardware.performance_cores.__wrapped__() == counted


def test_metal_is_not_started_to_ask_about_a_small_model(monkeypatch):
    monkeypatch.setattr(hardware, "_metal", lambda: {"max_recommended_working_set_size": 1})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hardware.check_working_set(10**8)
    with pytest.warns(UserWarning, match="Metal recommends"):
        hardware.check_working_set(10**14)


@pytest.mark.parametrize("name", ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"])
def test_thread_variables_hold_with_accelerate(name):
    assert cores.workers(ACCELERATE, {name: "1"}) == 1
    assert cores.workers(ACCELERATE, {name: "1,4"}) == 1
    for no_limit in ("", "0", "all", "4096"):
        assert cores.workers(ACCELERATE, {name: no_limit}) == hardware.cores()


def test_products_stay_whole_with_accelerate():
    assert cores.product_workers(ACCELERATE) == 1


def test_products_are_shared_with_a_blas_that_can_be_held():
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("NumPy's BLAS is not one that threadpoolctl can hold")
    assert cores.product_workers(blas) == cores.workers(blas)


def test_a_model_past_the_working_set_is_warned_of():
    with pytest.warns(UserWarning, match=r"6\.0 GB, past the 5\.7 GB.*n_components"):
        hardware.check_working_set(6 * 10**9, M2_8GB)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hardware.check_working_set(5 * 10**9, M2_8GB)
        hardware.check_working_set(6 * 10**9, {"device_name": "a GPU that has no such figure"})
