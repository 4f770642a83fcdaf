// gram_mlx._native: check the buffers, release the GIL, and call one step of one instruction set.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "native.h"
#include "buffers.h"

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *names = PyList_New(0);
    for (const InstructionSet *const *set = INSTRUCTION_SETS; names && *set; set++) {
        if (!(*set)->runs_here()) continue;
        PyObject *name = PyUnicode_FromString((*set)->name);
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    if (!PyArg_ParseTuple(arguments, "O&OOO", as_set, &set, given, given + 1, given + 2))
        return NULL;
    Held held = {0};
    Matrix values = hold(&held, given[0], 2, "b", READ);
    Matrix packed = hold(&held, given[1], 2, "b", WRITE);
    Matrix sums = hold(&held, given[2], 1, "i", WRITE);
    if (require(packed.rows == strips_for(values.rows) && sums.columns == values.rows &&
                    packed.columns == quads_for(values.columns) * QUAD_BYTES, MISFIT)) {
        WITHOUT_GIL(set->pack(values, packed, row_of(sums, 0)))
    }
    return finish(&held);
}

static PyObject *multiply(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[4];
    int sign;
    Py_ssize_t diagonal;
    if (!PyArg_ParseTuple(arguments, "O&OOOOin", as_set, &set, given, given + 1, given + 2,
                          given + 3, &sign, &diagonal))
        return NULL;
    Held held = {0};
    Matrix left = hold(&held, given[0], 2, "b", READ);
    Matrix right = hold(&held, given[1], 2, "b", READ);
    Matrix sums = hold(&held, given[2], 1, "i", READ);
    Matrix out = hold(&held, given[3], 2, "i", WRITE);
    int8_t *scratch = allocate(SCRATCH_BYTES);
    if (require(left.columns == right.columns && left.columns % (2 * QUAD_BYTES) == 0 &&
                    left.rows == strips_for(out.rows) && right.rows == strips_for(out.columns) &&
                    sums.columns == out.columns, MISFIT)) {
        WITHOUT_GIL(set->multiply(left, right, row_of(sums, 0), out, sign, diagonal, scratch))
    }
    PyMem_RawFree(scratch);
    return finish(&held);
}

// The steps, the phases and the table, which must fit the features in `out`.
static Angles hold_angles(Held *held, PyObject *given[3], Matrix out) {
    Matrix steps = hold(held, given[0], 1, "I", READ);
    Matrix phases = hold(held, given[1], 1, "I", READ);
    Matrix table = hold(held, given[2], 1, "b", READ);
    require(steps.columns == out.columns && phases.columns == out.rows &&
                table.columns == 1 << TABLE_BITS, MISFIT);
    return (Angles){(uint32_t *)steps.data, (uint32_t *)phases.data, (int8_t *)table.data};
}

static PyObject *look_up(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[5];
    if (!PyArg_ParseTuple(arguments, "O&OOOOO", as_set, &set, given, given + 1, given + 2,
                          given + 3, given + 4))
        return NULL;
    Held held = {0};
    Matrix dots = hold(&held, given[0], 2, "f", READ);
    Matrix out = hold(&held, given[4], 2, "bf", WRITE);
    Angles angles = hold_angles(&held, given + 1, out);
    if (require(out.rows == dots.rows && out.columns == dots.columns, MISFIT)) {
        WITHOUT_GIL(set->look_up(dots, angles, out))
    }
    return finish(&held);
}

static PyObject *project(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[6];
    if (!PyArg_ParseTuple(arguments, "O&OOOOOO", as_set, &set, given, given + 1, given + 2,
                          given + 3, given + 4, given + 5))
        return NULL;
    Held held = {0};
    require(set->project != NULL, "this instruction set has no projection");
    Matrix weights = hold(&held, given[0], 2, "b", READ);
    Matrix directions = hold(&held, given[1], 2, "b", READ);
    Matrix out = hold(&held, given[5], 2, "bf", WRITE);
    Angles angles = hold_angles(&held, given + 2, out);
    ptrdiff_t pairs = quads_for(2 * weights.columns);
    size_t bytes = (size_t)pairs * BAND * QUAD;
    int16_t *scratch = allocate(bytes);
    if (require(out.rows == weights.rows && directions.rows == strips_for(out.columns) &&
                    directions.columns == pairs * QUAD_BYTES, MISFIT)) {
        memset(scratch, 0, bytes);
        WITHOUT_GIL(set->project(weights, directions, angles, out, scratch))
    }
    PyMem_RawFree(scratch);
    return finish(&held);
}

static PyObject *add_scores(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    if (!PyArg_ParseTuple(arguments, "O&OOO", as_set, &set, given, given + 1, given + 2))
        return NULL;
    Held held = {0};
    require(set->add_scores != NULL, "this instruction set has no 16-bit product");
    Matrix readout = hold(&held, given[0], 2, "f", READ);
    Matrix features = hold(&held, given[1], 2, "b", READ);
    Matrix out = hold(&held, given[2], 2, "d", WRITE);
    void *scratch = allocate(SCRATCH_BYTES);
    if (require(readout.columns == features.rows && out.rows == readout.rows &&
                    out.columns == features.columns, MISFIT)) {
        WITHOUT_GIL(set->add_scores(readout, features, out, scratch))
    }
    PyMem_RawFree(scratch);
    return finish(&held);
}

static PyObject *round_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    short levels;
    if (!PyArg_ParseTuple(arguments, "O&OhOO", as_set, &set, given, &levels, given + 1, given + 2))
        return NULL;
    Held held = {0};
    Matrix values = hold(&held, given[0], 2, "efd", READ);
    Matrix directions = hold(&held, given[1], 2, "h", WRITE);
    Matrix lengths = hold(&held, given[2], 1, "d", WRITE);
    double *scratch = allocate((size_t)values.columns * sizeof *scratch);
    if (require(directions.rows == values.rows && directions.columns == values.columns &&
                    lengths.columns == values.rows, MISFIT)) {
        WITHOUT_GIL(set->round_rows(values, levels, directions, row_of(lengths, 0), scratch))
    }
    PyMem_RawFree(scratch);
    return finish(&held);
}

static PyObject *hash_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    if (!PyArg_ParseTuple(arguments, "O&OOO", as_set, &set, given, given + 1, given + 2))
        return NULL;
    Held held = {0};
    Matrix directions = hold(&held, given[0], 2, "h", READ);
    Matrix steps = hold(&held, given[1], 1, "I", READ);
    Matrix hashes = hold(&held, given[2], 1, "LQ", WRITE);
    if (require(steps.columns == directions.rows && hashes.columns == directions.rows &&
                    hashes.item == sizeof(uint64_t), MISFIT)) {
        WITHOUT_GIL(set->hash_rows(directions, row_of(steps, 0), row_of(hashes, 0)))
    }
    return finish(&held);
}

static PyObject *centre(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[4];
    double scale;
    if (!PyArg_ParseTuple(arguments, "O&OdOOO", as_set, &set, given, &scale, given + 1, given + 2,
                          given + 3))
        return NULL;
    Held held = {0};
    Matrix sums = hold(&held, given[0], 2, "i", READ);
    Matrix left = hold(&held, given[1], 1, "d", READ);
    Matrix right = hold(&held, given[2], 1, "d", READ);
    Matrix out = hold(&held, given[3], 2, "f", WRITE);
    if (require(left.columns == sums.rows && right.columns == sums.columns &&
                    out.rows == sums.columns && out.columns == sums.rows, MISFIT)) {
        WITHOUT_GIL(set->centre(sums, scale, row_of(left, 0), row_of(right, 0), out))
    }
    return finish(&held);
}

// The first array that is held is a matrix. Its products are float32 if it is, and else float64.
static const char *product_type(const Held *held) {
    return !PyErr_Occurred() && *held->views[0].format == 'f' ? "f" : "d";
}

static PyObject *add_skinny(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    int transposed;
    if (!PyArg_ParseTuple(arguments, "O&OpOO", as_set, &set, given, &transposed, given + 1,
                          given + 2))
        return NULL;
    Held held = {0};
    Matrix matrix = hold(&held, given[0], 2, "bif", READ);
    Matrix skinny = hold(&held, given[1], 2, product_type(&held), READ);
    Matrix out = hold(&held, given[2], 2, product_type(&held), WRITE);
    if (require(matrix.rows == (transposed ? skinny : out).rows &&
                    matrix.columns == (transposed ? out : skinny).rows &&
                    skinny.columns == out.columns &&
                    out.columns * out.item % SKINNY_BYTES == 0, MISFIT)) {
        WITHOUT_GIL(set->add_skinny(matrix, transposed, skinny, out))
    }
    return finish(&held);
}

static PyObject *add_matvec(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[3];
    int transposed;
    if (!PyArg_ParseTuple(arguments, "O&OpOO", as_set, &set, given, &transposed, given + 1,
                          given + 2))
        return NULL;
    Held held = {0};
    Matrix matrix = hold(&held, given[0], 2, "bifd", READ);
    Matrix vector = hold(&held, given[1], 1, product_type(&held), READ);
    Matrix out = hold(&held, given[2], 1, product_type(&held), WRITE);
    if (require(matrix.rows == (transposed ? vector : out).columns &&
                    matrix.columns == (transposed ? out : vector).columns, MISFIT)) {
        WITHOUT_GIL(set->add_matvec(matrix, transposed, vector, out))
    }
    return finish(&held);
}

static PyObject *draw_weights(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[2];
    short sigma;
    if (!PyArg_ParseTuple(arguments, "O&OhO", as_set, &set, given, &sigma, given + 1)) return NULL;
    Held held = {0};
    Matrix state = hold(&held, given[0], 1, "I", WRITE);
    Matrix out = hold(&held, given[1], 1, "b", WRITE);
    if (require(state.columns == TWISTER_WORDS + 1, MISFIT)) {
        uint32_t *key = row_of(state, 0);
        WITHOUT_GIL(key[TWISTER_WORDS] = set->draw_weights(key, sigma, out.columns, row_of(out, 0)))
    }
    return finish(&held);
}

static PyObject *transpose(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const InstructionSet *set;
    PyObject *given[2];
    if (!PyArg_ParseTuple(arguments, "O&OO", as_set, &set, given, given + 1)) return NULL;
    Held held = {0};
    Matrix values = hold(&held, given[0], 2, "b", READ);
    Matrix out = hold(&held, given[1], 2, "b", WRITE);
    if (require(out.rows == values.columns && out.columns == values.rows, MISFIT)) {
        WITHOUT_GIL(set->transpose(values, out))
    }
    return finish(&held);
}

static PyMethodDef METHODS[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS,
     "The names of the instruction sets that this processor runs, fastest first."},
    {"pack", pack, METH_VARARGS,
     "pack(set, values, packed, sums): lay int8 values out in strips, and sum each row."},
    {"multiply", multiply, METH_VARARGS,
     "multiply(set, left, right, sums, out, sign, diagonal): out += sign * left @ right.T.\n"
     "Both sides are packed, and sums are right's. An entry with column - row > diagonal\n"
     "may be left as it is."},
    {"look_up", look_up, METH_VARARGS,
     "look_up(set, dots, steps, phases, table, out): the cosine of each projection."},
    {"project", project, METH_VARARGS,
     "project(set, weights, directions, steps, phases, table, out): look_up of\n"
     "weights @ directions.T, given the packed bytes of int16 directions. On x86 only."},
    {"add_scores", add_scores, METH_VARARGS,
     "add_scores(set, readout, features, out): out += readout @ features, exactly, for int8\n"
     "features and a float32 readout of whole numbers that fit an int16. On x86 only."},
    {"round_rows", round_rows, METH_VARARGS,
     "round_rows(set, values, levels, directions, lengths): each row's direction, at length\n"
     "levels, and its own length, which is NaN if the row is not finite."},
    {"hash_rows", hash_rows, METH_VARARGS,
     "hash_rows(set, directions, steps, hashes): BLAKE2b of each direction and its step."},
    {"centre", centre, METH_VARARGS,
     "centre(set, sums, scale, left, right, out): out = (sums * scale - outer(left, right)).T."},
    {"add_skinny", add_skinny, METH_VARARGS,
     "add_skinny(set, matrix, transposed, skinny, out): out += matrix @ skinny, or\n"
     "matrix.T @ skinny. They are all float32, or an int8 or int32 matrix goes with float64."},
    {"add_matvec", add_matvec, METH_VARARGS,
     "add_matvec(set, matrix, transposed, vector, out): add_skinny for a single vector.\n"
     "The matrix may also be float64."},
    {"draw_weights", draw_weights, METH_VARARGS,
     "draw_weights(set, state, sigma, out): RandomState's normals, rounded and clipped to int8.\n"
     "state is the key of a newly seeded generator, and one more word. It becomes the key and\n"
     "the position after the draw."},
    {"transpose", transpose, METH_VARARGS, "transpose(set, values, out): out = values.T, in int8."},
    {0},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "gram_mlx._native",
                             .m_methods = METHODS};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&MODULE); }
