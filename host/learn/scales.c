#include "host/learn/scales.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/order.h"
#include "kernels/math/portable.h"

// In standard deviations; it keeps a far-off new row finite in float.
static const double FARTHEST = 1e6;

static double fenced(const pb_column_scale *column, double value) {
  if (column->span == 0) return value;
  if (value < column->fences[0]) return column->fences[0];
  return value > column->fences[1] ? column->fences[1] : value;
}

// What lies beyond a fence grows as its logarithm, which keeps the values' order.
void pb_standardise_row(const pb_column_scale *scales, int64_t columns, const double *values,
                        float *out) {
  for (int64_t j = 0; j < columns; j++) {
    const pb_column_scale *column = &scales[j];
    double value = fenced(column, values[j]);
    const double excess = values[j] - value;
    if (excess != 0) value += copysign(column->span * log1p(fabs(excess) / column->span), excess);
    value = (value - column->centre) * column->scale;
    out[j] = (float)(value > FARTHEST ? FARTHEST : (value < -FARTHEST ? -FARTHEST : value));
  }
}

// Of a column's differences from its first value.
typedef struct pb_column_sums {
  double first, other;
  double sum, squares;
  bool has_third;  // value, beside those two
} pb_column_sums;

pb_gauge pb_gauge_make(int64_t columns, pb_arena *arena) {
  return (pb_gauge){columns, PB_NEW(arena, pb_column_scale, columns),
                    PB_NEW(arena, double, columns *PB_GAUGE_ROWS), .stride = 1,
                    .sums = PB_NEW(arena, pb_column_sums, columns)};
}

// A full sample drops every other row.
void pb_gauge_sample(pb_gauge *self, const double *values) {
  const size_t bytes = self->columns * sizeof *values;
  if (self->offered == self->stride * PB_GAUGE_ROWS) {
    for (int64_t i = 1; i < PB_GAUGE_ROWS / 2; i++)
      memcpy(self->sample + i * self->columns, self->sample + 2 * i * self->columns, bytes);
    self->stride *= 2;
  }
  if (self->offered % self->stride == 0)
    memcpy(self->sample + self->offered / self->stride * self->columns, values, bytes);
  self->offered++;
}

void pb_gauge_set_fences(pb_gauge *self) {
  const int64_t count = pb_divide_up(self->offered, self->stride);
  for (int64_t j = 0; count > 0 && j < self->columns; j++) {
    double values[PB_GAUGE_ROWS];
    for (int64_t i = 0; i < count; i++) values[i] = self->sample[i * self->columns + j];
    qsort(values, count, sizeof *values, pb_compare_doubles);
    const double low = values[count / 20];
    const double high = values[count - 1 - count / 20];
    self->scales[j] = (pb_column_scale){
        .span = high - low, .fences = {low - 3 * (high - low), high + 3 * (high - low)}};
  }
}

void pb_gauge_add(pb_gauge *self, const double *values, int64_t copies) {
  for (int64_t j = 0; j < self->columns; j++) {
    pb_column_scale *column = &self->scales[j];
    pb_column_sums *sums = &self->sums[j];
    const double value = fenced(column, values[j]);
    if (self->count == 0) sums->first = value;
    const double gap = value - sums->first;
    if (sums->other == 0) sums->other = gap;
    sums->has_third |= gap != 0 && gap != sums->other;
    sums->sum += (double)copies * gap;
    sums->squares += (double)copies * gap * gap;
    if (self->count == 0 || values[j] < column->low) column->low = values[j];
    if (self->count == 0 || values[j] > column->high) column->high = values[j];
  }
  self->count += copies;
}

// A column of two values becomes a flag, and a constant one 0.
void pb_gauge_set_scales(pb_gauge *self) {
  for (int64_t j = 0; j < self->columns; j++) {
    const pb_column_sums *sums = &self->sums[j];
    pb_column_scale *column = &self->scales[j];
    const double shift = sums->sum / (double)self->count;
    const double spread = sums->has_third
                              ? sqrt(sums->squares / (double)self->count - shift * shift)
                              : column->high - column->low;
    column->centre = sums->has_third ? sums->first + shift : column->low;
    column->scale = isfinite(1 / spread) ? 1 / spread : 0;
  }
}
