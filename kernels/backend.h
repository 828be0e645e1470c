// The one seam between the statistics and the hardware.
//
// A back end runs passes: it takes the cohort's blocks in order and returns sums over their rows.
// It knows nothing of solvers, estimators or files. Arguments are checked above this line.
#ifndef PB_KERNELS_BACKEND_H
#define PB_KERNELS_BACKEND_H

#include "kernels/block.h"
#include "kernels/math/fit_rows.h"
#include "kernels/math/weights.h"
#include "paribus/paribus.h"

// Models are fitted on Z, which is the design X with its ill-conditioned columns replaced:
// Z[:, replaced[k]] = X * transform[k]. Each uses only the columns up to its own.
typedef struct pb_basis {
  int64_t columns;
  int64_t replaced_count;
  int32_t *replaced;        // [replaced_count], ascending
  double *transform;        // [replaced_count][columns]
  double *inverse_squares;  // [columns]: 1 / sum of z^2, or 0 for a column that is set aside
} pb_basis;

// A job's models: the propensity, then the outcome in each arm. A pooled model is both of those.
enum { PB_PROPENSITY_MODEL, PB_OUTCOME_MODEL, PB_JOB_MODELS = PB_OUTCOME_MODEL + PB_ARMS };

// The model behind predictor `use` for a row of `arm`.
PB_INLINE int pb_model_of(int use, int arm) {
  if (use == PB_SCORE) return PB_PROPENSITY_MODEL;
  return PB_OUTCOME_MODEL + (use == PB_OWN ? arm : 1 - arm);
}

// The design that a model is fitted on.
PB_INLINE int pb_use_of(int model) {
  return model == PB_PROPENSITY_MODEL ? PB_SCORE : PB_OWN;
}

typedef enum pb_pass_kind {
  PB_PASS_FIT,        // in double: losses, scores, Hessians, terms and their slopes
  PB_PASS_INFLUENCE,  // in double: moments of influence values, and the scores' histogram
  PB_PASS_SCORES,     // in float, for many replicates: scores at the full-sample fit
  PB_PASS_REFITS,     // in float, for many replicates: scores and terms at their own offsets
} pb_pass_kind;

enum { PB_FULL_SAMPLE = -1 };

// One outcome's part in a pass. Rows where that outcome is missing take no part.
typedef struct pb_job {
  int64_t outcome;
  pb_family family;
  const double *coefficients[PB_JOB_MODELS];  // [columns]
  // Whether the propensity (PB_SCORE) and the outcome models (PB_OWN) are being fitted. If not,
  // their Hessians and replicates' scores are left out, and their offsets are not read.
  bool fits[2];

  // PB_PASS_FIT: the lane that gives the weights, or PB_FULL_SAMPLE.
  int64_t lane;

  // PB_PASS_INFLUENCE
  int effects;
  const double *slopes[PB_ARMS];            // [effects][PB_TERMS]
  const double *directions[PB_JOB_MODELS];  // [effects][columns]

  // PB_PASS_SCORES and PB_PASS_REFITS
  bool shares_propensity;               // with the job before it, whose rows are the same
  pb_units units;                       // also of the outcome models' offsets, and of the totals
  const float *offsets[PB_JOB_MODELS];  // [tile][columns][PB_LANES]

  double *totals[PB_ARMS];  // over that arm's rows; the back end overwrites pb_layout's `size`
} pb_job;

typedef struct pb_pass {
  pb_pass_kind kind;
  int matrix_count;
  int matrix_of[PB_USES];
  const pb_basis *bases;  // [matrix_count]
  int64_t job_count;
  const pb_job *jobs;

  pb_resampling resampling;
  bool allow_tf32;  // the models are conditioned well enough for 10-bit products
} pb_pass;

PB_INLINE bool pb_pass_is_float(const pb_pass *pass) {
  return pass->kind >= PB_PASS_SCORES;
}

PB_INLINE int64_t pb_use_columns(const pb_pass *pass, int use) {
  return pass->bases[pass->matrix_of[use]].columns;
}

// The end of the run of uses from `use` that share a matrix, and so can share a product.
PB_INLINE int pb_end_of_run(const pb_pass *pass, int use) {
  int end = use + 1;
  while (end < PB_USES && pass->matrix_of[end] == pass->matrix_of[use]) end++;
  return end;
}

// Where a job's totals are. They begin with plain sums: PB_FIT_SUMS, those of an influence pass,
// or PB_TERMS. In float passes all of this is for one lane, in [tile][size][PB_LANES].
typedef struct pb_layout {
  int64_t sums;               // their number
  int64_t products[PB_USES];  // [value][columns]; in float passes the score alone
  int64_t hessians[2];        // [columns][columns], row-major upper triangle
  int64_t histogram;          // [PB_SCORE_BINS]
  int64_t size;
} pb_layout;

PB_INLINE pb_layout pb_job_layout(const pb_pass *pass, const pb_job *job) {
  pb_layout layout = {PB_TERMS, {0, 0, 0}, {0, 0}, 0, 0};
  if (pass->kind == PB_PASS_INFLUENCE) {
    layout.sums = layout.histogram = PB_INFLUENCE_MOMENTS + 2 * job->effects;
    layout.size = layout.histogram + PB_SCORE_BINS;
    return layout;
  }
  const bool is_fit = pass->kind == PB_PASS_FIT;
  layout.size = layout.sums = is_fit ? (int)PB_FIT_SUMS : (int)PB_TERMS;
  for (int use = 0; use < PB_USES; use++) {
    const bool has_score = use != PB_OTHER && job->fits[use];
    const int values = is_fit ? pb_first_product(use + 1) - pb_first_product(use) : has_score;
    layout.products[use] = layout.size;
    layout.size += values * pb_use_columns(pass, use);
  }
  for (int use = 0; is_fit && use < 2; use++) {
    layout.hessians[use] = layout.size;
    if (job->fits[use]) layout.size += pb_use_columns(pass, use) * pb_use_columns(pass, use);
  }
  return layout;
}

// Where a lane starts in [tile][size][PB_LANES].
PB_INLINE int64_t pb_lane_index(int64_t lane, int64_t size) {
  return lane / PB_LANES * size * PB_LANES + lane % PB_LANES;
}

// The doubles behind each of a job's `totals`.
PB_INLINE int64_t pb_totals_size(const pb_pass *pass, const pb_job *job) {
  return pb_job_layout(pass, job).size * (pb_pass_is_float(pass) ? pass->resampling.lanes : 1);
}

typedef struct pb_backend_request {
  int device;
  int threads;
  int64_t memory;  // the most that it may hold on a device; 0: what is free
  int variant;     // 0: the fastest; higher ones select the kernels that other hardware would use
} pb_backend_request;

typedef struct pb_device pb_device;  // each back end's own state

typedef struct pb_backend {
  // Why there is no such device, or its name, goes into `text`.
  pb_status (*describe)(int device, pb_error *text);
  pb_status (*open)(const pb_backend_request *request, pb_device **device, pb_error *error);
  void (*close)(pb_device *device);

  // Blocks come in numbered batches, which are the same in every pass. If the device has kept a
  // batch, `add` needs no blocks.
  bool (*holds)(const pb_device *device, int64_t batch);

  // `pass` stays valid until `finish`, and the blocks until `add` returns.
  pb_status (*begin)(pb_device *device, const pb_pass *pass, pb_error *error);
  pb_status (*add)(pb_device *device, int64_t batch, const pb_block *const *blocks, int64_t count,
                   pb_error *error);
  pb_status (*finish)(pb_device *device, pb_error *error);
} pb_backend;

#ifdef __cplusplus
extern "C" {
#endif

const pb_backend *pb_cpu_backend(void);

// The CUDA module's only symbol. Its number changes with anything in this header.
#define PB_CUDA_ENTRY "pb_cuda_backend_1"
PB_API const pb_backend *pb_cuda_backend_1(void);

#ifdef __cplusplus
}
#endif

#endif
