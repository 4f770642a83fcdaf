"""The built extension, in every instruction set that this processor has."""

import threading

import exercise
import numpy as np
import pytest

from gram_mlx._engine.features import compiled

native = compiled.extension
pytestmark = pytest.mark.skipif(native is None, reason=str(compiled.absence))


@pytest.mark.parametrize("check", exercise.CHECKS)
@pytest.mark.parametrize("name", compiled.instruction_sets())
def test_a_step_gives_numpys_bits(name, check):
    check(native, name)


def good_calls():
    def array(dtype, *shape):
        return np.zeros(shape, dtype)

    angles = [array("I", 40), array("I", 3), array("b", 4096)]
    calls = {
        "pack": [array("b", 40, 9), array("b", 2, 512), array("i", 40)],
        "multiply": [
            array("b", 1, 512),
            array("b", 2, 512),
            array("i", 40),
            array("i", 3, 40),
            1,
            0,
        ],
        "look_up": [array("f", 3, 40), *angles, array("b", 3, 40)],
        "project": [array("b", 3, 5), array("b", 2, 512), *angles, array("f", 3, 40)],
        "add_scores": [array("f", 3, 5), array("b", 5, 40), array("d", 3, 40)],
        "round_rows": [array("f", 3, 5), 2047, array("h", 3, 5), array("d", 3)],
        "centre": [array("i", 3, 5), 0.5, array("d", 3), array("d", 5), array("f", 5, 3)],
        "add_skinny": [array("i", 3, 5), False, array("d", 5, 24), array("d", 3, 24)],
        "add_matvec": [array("b", 3, 5), True, array("d", 3), array("d", 5)],
        "transpose": [array("b", 3, 5), array("b", 5, 3)],
        "hash_rows": [array("h", 3, 5), array("I", 3), array(np.uint64, 3)],
    }
    if not compiled.instruction_sets()[0].startswith("avx"):
        del calls["project"], calls["add_scores"]
    return calls


def spoiled(array):
    yield np.zeros((len(array) + 32, *array.shape[1:]), array.dtype)
    yield array.astype(np.complex64)
    yield array[None]
    yield array[..., ::-1]
    if array.itemsize > 1:
        yield array.astype(array.dtype.newbyteorder())
        yield np.zeros(array.nbytes + 1, np.int8)[1:].view(array.dtype).reshape(array.shape)


def test_an_array_that_does_not_fit_is_refused():
    name = compiled.instruction_sets()[0]
    for function, arguments in good_calls().items():
        getattr(native, function)(name, *arguments)
        for place, argument in enumerate(arguments):
            for bad in spoiled(argument) if isinstance(argument, np.ndarray) else []:
                with pytest.raises(ValueError, match=r"array|row"):
                    getattr(native, function)(
                        name, *arguments[:place], bad, *arguments[place + 1 :]
                    )


def test_rows_of_the_wrong_length_are_refused():
    name = compiled.instruction_sets()[0]
    for function, arguments in good_calls().items():
        for place, argument in enumerate(arguments):
            if np.ndim(argument) == 2 and function != "hash_rows":
                wider = np.tile(argument, 2)
                with pytest.raises(ValueError, match="do not fit"):
                    getattr(native, function)(
                        name, *arguments[:place], wider, *arguments[place + 1 :]
                    )


def test_a_skinny_product_of_mixed_precisions_is_refused():
    for types in ("fdd", "ffd", "fdf", "iff", "idf", "ifd"):
        matrix, skinny, out = (np.zeros((24, 24), letter) for letter in types)
        with pytest.raises(ValueError, match="wrong type"):
            native.add_skinny("plain", matrix, False, skinny, out)


def test_a_generator_state_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        native.draw_weights("plain", np.zeros(624, np.uint32), 32, np.zeros(5, np.int8))


def test_a_read_only_result_and_a_foreign_instruction_set_are_refused():
    values, strips, sums = good_calls()["pack"]
    with pytest.raises(ValueError, match="no such instruction set"):
        native.pack("avx2" if "neon" in native.instruction_sets() else "neon", values, strips, sums)
    strips.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        native.pack("plain", values, strips, sums)


def test_python_runs_while_the_c_does():
    values = np.ones((256, 8192), np.int8)
    out = np.zeros((256, 256), np.int32)
    worker = threading.Thread(target=exercise.product, args=(native, "plain", values, values, out))
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add(int(out[0, 0]))
    assert seen - {0, 8192}, "no partial sum was ever seen"
