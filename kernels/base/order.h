// For qsort and bsearch.
#ifndef PB_BASE_ORDER_H
#define PB_BASE_ORDER_H

// Ascending. Neither is NaN.
static inline int pb_compare_doubles(const void *left, const void *right) {
  const double a = *(const double *)left;
  const double b = *(const double *)right;
  return (a > b) - (a < b);
}

#endif
