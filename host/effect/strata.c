#include "host/effect/strata.h"

#include "kernels/base/status.h"
#include "kernels/math/rows.h"

// The first window takes in all but separated rows, and four sweeps then narrow it to a tie.
enum { POINTS = 256, MOST_SWEEPS = 40 };
static const double FIRST_REACH = 16;
static const pb_cut_limits EXACT = {.tie = 1e-8, .slack = 1e-12};

typedef struct search {
  pb_cuts cuts;
  double *edges;
  pb_bin *bins;
} search;

typedef struct searches {
  search *of;  // by job
  int threads;
} searches;

// How many of `count` ascending values are under `score`, without a branch on the data.
static int count_under(const double *values, int count, double score) {
  const double *first = values;
  for (; count > 1; count -= count / 2)
    first += (int64_t)(first[count / 2 - 1] < score) * (count / 2);
  return (int)(first - values) + (*first < score);
}

static void read_row(const pb_row_batch *batch, int64_t block, int64_t job, int64_t row,
                     double terms[PB_BIN_TERMS]) {
  double facts[PB_FACTS];
  pb_row_facts(batch->blocks[block], batch->jobs[job].response, batch->jobs[job].mask, row, facts,
               1);
  pb_bin_terms_f64(pb_job_values(batch, block, job, PB_ROW_WEIGHT)[row],
                   pb_job_values(batch, block, job, PB_ROW_TARGET)[row],
                   pb_job_values(batch, block, job, PB_ROW_SEEN)[row], facts[PB_FACT_TIME],
                   facts[PB_FACT_Y], terms, 1);
}

static void bin_block(search *self, const pb_row_batch *batch, int64_t block, int64_t job) {
  const double *scores = pb_job_values(batch, block, job, PB_ROW_SCORE);
  for (int arm = PB_CONTROL; arm <= PB_TREATED; arm++) {
    const int64_t end = pb_arm_start(batch, block, job, arm + 1);
    for (int64_t row = pb_arm_start(batch, block, job, arm); row < end; row++) {
      double terms[PB_BIN_TERMS];
      read_row(batch, block, job, row, terms);
      double *sums =
          self->bins[count_under(self->edges, pb_edge_count(&self->cuts), scores[row])][arm];
      for (int term = 0; term < PB_BIN_TERMS; term++) sums[term] += terms[term];
    }
  }
}

static void bin_batch(void *context, const pb_row_batch *batch) {
  const searches *all = context;
#pragma omp parallel for schedule(dynamic) num_threads(all->threads)
  for (int64_t job = batch->first_job; job < batch->end_job; job++) {
    for (int64_t block = 0; block < batch->block_count; block++)
      bin_block(&all->of[job], batch, block, job);
  }
}

static pb_status close_in(pb_cohort *cohort, pb_pass pass, pb_job *jobs, int64_t count,
                          searches *all, pb_strata *strata, pb_error *error) {
  bool is_final = count == 0;
  for (int sweep = 0; !is_final && sweep < MOST_SWEEPS; sweep++) {
    for (search *self = all->of; self < all->of + count; self++) {
      pb_cut_edges(&self->cuts, self->edges);
      memset(self->bins, 0, (pb_edge_count(&self->cuts) + 1) * sizeof *self->bins);
    }
    PB_TRY(pb_visit_rows(cohort, pass, jobs, count, 1, bin_batch, all, error));
    is_final = true;
    for (int64_t i = 0; i < count; i++) {
      search *self = &all->of[i];
      PB_TRY(pb_team_add(pb_row_team(cohort->options), (double *)self->bins,
                         (pb_edge_count(&self->cuts) + 1L) * 2 * PB_BIN_TERMS, error));
      is_final &=
          pb_refine_cuts(&self->cuts, self->edges, (const pb_bin *)self->bins, EXACT, &strata[i]);
    }
  }
  return PB_OK;
}

pb_status pb_stratify(pb_cohort *cohort, pb_pass pass, pb_job *jobs, int64_t count,
                      pb_strata *strata, pb_error *error) {
  pb_arena arena = {0};
  searches all = {PB_NEW(&arena, search, count), cohort->budget.threads};
  for (int64_t i = 0; all.of && i < count; i++) {
    search *self = &all.of[i];
    self->cuts = (pb_cuts){(int)cohort->options->strata - 1, .points = POINTS};
    for (int cut = 0; cut < self->cuts.count; cut++) {
      self->cuts.low[cut] = -FIRST_REACH;
      self->cuts.high[cut] = FIRST_REACH;
    }
    self->edges = PB_NEW(&arena, double, pb_edge_count(&self->cuts));
    self->bins = PB_NEW(&arena, pb_bin, pb_edge_count(&self->cuts) + 1);
  }
  const pb_status status = arena.failed ? PB_OUT_OF_MEMORY(error)
                                        : close_in(cohort, pass, jobs, count, &all, strata, error);
  pb_arena_free(&arena);
  return status;
}

static double size_of(const pb_strata *strata, int stratum) {
  return strata->sums[stratum][PB_CONTROL][PB_BIN_TARGET] +
         strata->sums[stratum][PB_TREATED][PB_BIN_TARGET];
}

static double total_size(const pb_strata *strata) {
  double total = 0;
  for (int stratum = 0; stratum < strata->count; stratum++) total += size_of(strata, stratum);
  return total;
}

static double mean_in(const pb_strata *strata, int stratum, int arm) {
  const double *sums = strata->sums[stratum][arm];
  return size_of(strata, stratum) > 0 ? sums[PB_BIN_Y] / sums[PB_BIN_ONE] : 0;
}

int pb_one_armed_stratum(const pb_strata *strata) {
  for (int stratum = 0; stratum < strata->count; stratum++) {
    if (isnan(mean_in(strata, stratum, PB_CONTROL) + mean_in(strata, stratum, PB_TREATED)))
      return stratum;
  }
  return -1;
}

double pb_strata_mean(const pb_strata *strata, int arm) {
  double sum = 0;
  for (int stratum = 0; stratum < strata->count; stratum++)
    sum += size_of(strata, stratum) * mean_in(strata, stratum, arm);
  return pb_one_armed_stratum(strata) < 0 ? sum / total_size(strata) : NAN;
}

void pb_strata_influence(const pb_strata *strata, double unit, const pb_row_batch *batch,
                         int64_t block, int64_t job, int first_mean) {
  const double *scores = pb_job_values(batch, block, job, PB_ROW_SCORE);
  const double means[2] = {pb_strata_mean(strata, PB_CONTROL), pb_strata_mean(strata, PB_TREATED)};
  const double scale = unit / total_size(strata);
  const int64_t treated = pb_arm_start(batch, block, job, PB_TREATED);
  const int64_t end = pb_arm_start(batch, block, job, PB_TREATED + 1);
  for (int64_t row = pb_arm_start(batch, block, job, PB_CONTROL); row < end; row++) {
    const int stratum = count_under(strata->cuts, strata->count - 1, scores[row]);
    double terms[PB_BIN_TERMS];
    read_row(batch, block, job, row, terms);
    for (int arm = PB_CONTROL; size_of(strata, stratum) > 0 && arm <= PB_TREATED; arm++) {
      const double within = mean_in(strata, stratum, arm);
      double influence = terms[PB_BIN_TARGET] * (within - means[arm]);
      if (arm == (row >= treated)) {
        influence += (terms[PB_BIN_Y] - within * terms[PB_BIN_ONE]) * size_of(strata, stratum) /
                     strata->sums[stratum][arm][PB_BIN_ONE];
      }
      pb_job_values(batch, block, job, PB_ROW_INFLUENCE + first_mean + arm)[row] =
          scale * influence;
    }
  }
}
