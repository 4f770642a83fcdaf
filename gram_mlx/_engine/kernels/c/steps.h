// The steps are written once, as loops that a compiler can vectorise. The file of an instruction
// set defines NAME, TARGET, VECTOR_BYTES, MULTIPLY_ADD_double, MULTIPLY_ADD_float, runs_here and
// tile, and includes this.
#include "cosines.h"
#include "hashes.h"
#include "product.h"
#include "rounding.h"
#include "solve.h"
#include "weights.h"

#define QUOTED(name) #name
#define AS_TEXT(name) QUOTED(name)

const InstructionSet NAME = {
    AS_TEXT(NAME), runs_here, pack, multiply, look_up, project, add_scores, round_rows,
    hash_rows, centre, add_skinny, add_matvec, draw_weights, transpose,
};
