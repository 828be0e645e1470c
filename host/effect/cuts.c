#include "host/effect/cuts.h"

#include <stdlib.h>

#include "kernels/base/order.h"

// A window's last edge is one step past its end: see locate.
void pb_cut_edges(const pb_cuts *cuts, double *edges) {
  for (int cut = 0; cut < cuts->count; cut++) {
    const double step = (cuts->high[cut] - cuts->low[cut]) / (cuts->points - 2);
    for (int k = 0; k < cuts->points; k++)
      edges[cut * cuts->points + k] = cuts->low[cut] + k * step;
  }
  qsort(edges, pb_edge_count(cuts), sizeof *edges, pb_compare_doubles);
}

static double mass_of(const pb_bin bin) {
  return bin[PB_CONTROL][PB_BIN_PATIENTS] + bin[PB_TREATED][PB_BIN_PATIENTS];
}

// Moves a cut's window to the bin that holds it, and returns its place, in bins. `share` is how
// much of that bin is wanted. `*is_tie` tells whether the bin is so narrow that it goes in whole,
// with any next to it that rounding may have given a part of the same tie.
static double locate(pb_cuts *cuts, int cut, const double *edges, int bin, double share,
                     pb_cut_limits limits, bool *is_tie) {
  const int last = pb_edge_count(cuts) - 1;
  const double reach = 4 * (cuts->high[cut] - cuts->low[cut]);
  const double low = bin > 0 ? edges[bin - 1] : edges[0] - reach;
  const double high = bin <= last ? edges[bin] : edges[last] + reach;
  const double half =
      fmax((high - low) / 2 + limits.margin, 0.45 * limits.tie * (cuts->points - 2));
  cuts->low[cut] = (low + high) / 2 - half;
  cuts->high[cut] = (low + high) / 2 + half;
  *is_tie = bin > 0 && bin <= last && high - low <= limits.tie;
  if (!*is_tie) return bin + share;
  while (bin < last && edges[bin + 1] - high <= limits.tie) bin++;
  return bin + 1;
}

static void add_up(const pb_bin *bins, double from, double to, pb_bin sums) {
  memset(sums, 0, sizeof(pb_bin));
  for (int bin = (int)from; bin < to; bin++) {
    const double share = fmin(bin + 1, to) - fmax(bin, from);
    for (int cell = 0; cell < 2 * PB_BIN_TERMS; cell++)
      sums[cell / PB_BIN_TERMS][cell % PB_BIN_TERMS] +=
          share * bins[bin][cell / PB_BIN_TERMS][cell % PB_BIN_TERMS];
  }
}

bool pb_refine_cuts(pb_cuts *cuts, const double *edges, const pb_bin *bins, pb_cut_limits limits,
                    pb_strata *strata) {
  const int edge_count = pb_edge_count(cuts);
  double total = 0;
  for (int bin = 0; bin <= edge_count; bin++) total += mass_of(bins[bin]);
  *strata = (pb_strata){.count = cuts->count + 1};
  if (!(total > 0)) return true;
  double below = 0;
  double split_mass = 0;
  double start = 0;
  for (int cut = 0, bin = 0; cut < cuts->count; cut++) {
    const double wanted = total * ((cut + 1.0) / strata->count - limits.slack);
    while (bin < edge_count && below + mass_of(bins[bin]) < wanted) below += mass_of(bins[bin++]);
    bool is_tie = false;
    const double share = fmin(1, (wanted - below) / mass_of(bins[bin]));
    const double end = fmax(start, locate(cuts, cut, edges, bin, share, limits, &is_tie));
    split_mass += is_tie ? 0 : mass_of(bins[bin]);
    strata->cuts[cut] = edges[pb_max(0, pb_min((int64_t)ceil(end), edge_count) - 1)];
    add_up(bins, start, end, strata->sums[cut]);
    start = end;
  }
  add_up(bins, start, edge_count + 1, strata->sums[cuts->count]);
  return split_mass <= limits.mass * total;
}
