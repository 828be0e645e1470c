// The few rows that decide some direction of a model: those with a rare flag, say.
//
// A replicate's Hessian is close to the full sample's only where many rows share the work. These
// rows are therefore kept on the host, and enter each replicate's steps exactly.
#ifndef PB_FIT_RARE_ROWS_H
#define PB_FIT_RARE_ROWS_H

#include "host/fit/cases.h"

typedef struct pb_rare_row {
  double y;
  double predictor;    // of the full-sample fit
  double curvature;    // likewise
  int64_t start, end;  // into `columns` and `values`
  double sway;         // over 1: its predictor varies much between replicates
  double support;      // over 1: a replicate without it may lose a column
} pb_rare_row;

typedef struct pb_rare_rows {
  int64_t count;
  pb_rare_row *rows;
  int64_t *table_rows;
  int32_t *columns;  // ascending within a row
  double *values;

  double work;  // the sum of pb_rare_work

  bool may_vanish;       // a replicate can give a row no weight, and so separate others
  bool may_alias;        // without these rows, more columns are aliased
  pb_factor rest;        // the full-sample Hessian of the other rows
  double *rest_hessian;  // the same as a matrix
  double *rest_gram;
} pb_rare_rows;

// The cost of adding a row to a Hessian.
static inline double pb_rare_work(const pb_rare_row *row) {
  return (double)(row->end - row->start) * (double)(row->end - row->start);
}

static inline bool pb_stands_out(const pb_rare_row *row, double cutoff) {
  return row->sway > cutoff || row->support > cutoff;
}

static inline double pb_rare_dot(const pb_rare_rows *rare, int64_t row, const double *x) {
  double sum = 0;
  for (int64_t at = rare->rows[row].start; at < rare->rows[row].end; at++) {
    sum += rare->values[at] * x[rare->columns[at]];
  }
  return sum;
}

// x += scale * z
static inline void pb_rare_add(const pb_rare_rows *rare, int64_t row, double scale, double *x) {
  for (int64_t at = rare->rows[row].start; at < rare->rows[row].end; at++) {
    x[rare->columns[at]] += scale * rare->values[at];
  }
}

// matrix[size][size] += scale * z z'
static inline void pb_rare_add_square(const pb_rare_rows *rare, int64_t row, double scale,
                                      int64_t size, double *matrix) {
  const int64_t end = rare->rows[row].end;
  for (int64_t at = rare->rows[row].start; at < end; at++) {
    double *line = matrix + rare->columns[at] * size;
    const double scaled = scale * rare->values[at];
    for (int64_t later = at; later < end; later++) {
      line[rare->columns[later]] += scaled * rare->values[later];
    }
  }
}

// A model to look through. Its rows go into `rare`, whose memory comes from the search's arena.
typedef struct pb_rare_search {
  const pb_case *owner;
  int model;
  double squared_length;  // no row's is larger, on the scale of the basis's `inverse_squares`
  pb_rare_rows *rare;
} pb_rare_search;

// The most non-zeros that one model's rare rows may have.
int64_t pb_rare_entry_limit(int64_t table_rows, int64_t columns);

// `rows_vanish` tells whether a replicate can give a row no weight.
pb_status pb_find_rare_rows(pb_cohort *cohort, const pb_basis *bases,
                            const pb_rare_search *searches, int64_t count, bool rows_vanish,
                            pb_arena *arena, pb_error *error);

// Keeps the rows that stand out.
void pb_filter_rare_rows(pb_rare_rows *rare, double cutoff);

// Drops the rows found if they turn out not to matter, and sums the rest of the model without them.
pb_status pb_settle_rare_rows(pb_rare_rows *rare, const pb_fit *fit, pb_arena *arena,
                              pb_error *error);

#endif
