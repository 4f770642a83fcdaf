// Taking arguments from Python. Include Python.h and native.h first.

enum { READ = PyBUF_RECORDS_RO, WRITE = PyBUF_RECORDS, MOST_BUFFERS = 6 };

// The buffers that a call holds. After a first error, the checks below do nothing.
typedef struct {
    Py_buffer views[MOST_BUFFERS];
    int count;
} Held;

static int require(int condition, const char *fault) {
    if (!condition && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, fault);
    return !PyErr_Occurred();
}

// An array of `dimensions` axes, of a type in `types` (the struct module's letters).
// A vector becomes a matrix of one row.
static Matrix hold(Held *held, PyObject *array, int dimensions, const char *types, int access) {
    if (!require(held->count < MOST_BUFFERS, "a call holds too many arrays")) return (Matrix){0};
    Py_buffer *view = &held->views[held->count];
    if (PyObject_GetBuffer(array, view, access) < 0) return (Matrix){0};
    held->count++;
    if (!require(view->ndim == dimensions, "an array has the wrong number of axes") ||
        !require(strlen(view->format) == 1 && strchr(types, view->format[0]),
                 "an array has the wrong type"))
        return (Matrix){0};
    int last = dimensions - 1;
    Matrix matrix = {view->buf, last ? view->shape[0] : 1, view->shape[last],
                     last ? view->strides[0] : 0, view->itemsize};
    require(matrix.columns < 2 || view->strides[last] == matrix.item, "a row is not contiguous");
    require(((uintptr_t)matrix.data | (uintptr_t)matrix.stride) % (uintptr_t)matrix.item == 0,
            "an array is not aligned");
    return matrix;
}

static PyObject *finish(Held *held) {
    while (held->count) PyBuffer_Release(&held->views[--held->count]);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static void *allocate(size_t bytes) {
    void *memory = PyErr_Occurred() ? NULL : PyMem_RawMalloc(bytes);
    if (!memory && !PyErr_Occurred()) PyErr_NoMemory();
    return memory;
}

// Turns a name into an instruction set, for PyArg_ParseTuple.
static int as_set(PyObject *name, void *result) {
    for (const InstructionSet *const *set = INSTRUCTION_SETS; *set; set++)
        if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, (*set)->name) &&
            (*set)->runs_here()) {
            *(const InstructionSet **)result = *set;
            return 1;
        }
    return require(0, "this processor has no such instruction set");
}

#define WITHOUT_GIL(call) Py_BEGIN_ALLOW_THREADS call; Py_END_ALLOW_THREADS
#define MISFIT "the arrays' shapes do not fit each other"
