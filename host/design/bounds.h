// What a formula or a role may ask for. docs/formulas.md states each of these.
#ifndef PB_DESIGN_BOUNDS_H
#define PB_DESIGN_BOUNDS_H

enum {
  PB_MAX_FORMULA_BYTES = 1 << 20,
  PB_MAX_NESTING = 32,
  PB_MAX_DEGREE = 8,     // variables in one interaction
  PB_MAX_TERMS = 50000,  // distinct, also counting those that `-` takes away again
  PB_MAX_COLUMNS = 10000,
  PB_MAX_PENALISED_COLUMNS = 1000000,  // with those of runs, which the limit above then leaves out
  PB_MAX_FACTOR_LEVELS = 1000,
  PB_MAX_SPLINE_DF = 30,
  PB_MAX_FREQUENCY = 1 << 24,  // so that it is exact in float
};

// A column is common if more than one cell in this many is not 0, as in kernels/block.h.
enum { PB_SPARSE_SHARE = 4 };

// Sums of squares of values up to this cannot overflow.
#define PB_MAX_MAGNITUDE 1e100

#endif
