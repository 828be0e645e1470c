// The passes in double: a kernel for the rows' formulas, and cuBLAS for the sums.
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/wide.h"
#include "kernels/math/fit_rows.h"

enum { MOST_PARTS = 256, LEAST_PART_ROWS = 512, MOST_PART_CELLS = 1 << 22 };

// totals[right_count][left_count] += left' * right. A product with so small a result would leave
// most of the device idle, so the rows are cut into parts that run side by side.
static void add_products(const pb_workspace *work, const double *left, int64_t left_count,
                         const double *right, int64_t right_count, double *totals) {
  pb_device *gpu = work->gpu;
  const int rows = (int)work->segment.rows;
  const int64_t cells = left_count * right_count;
  int parts = MOST_PARTS;
  while (parts > 1 && (rows / parts < LEAST_PART_ROWS || parts * cells > MOST_PART_CELLS))
    parts /= 2;
  double *sums = PB_RESERVE(gpu, PB_PARTS, double, parts *cells);
  const double one = 1;
  const double zero = 0;
  (void)PB_CUBLAS(gpu, cublasDgemmStridedBatched(
                           gpu->blas, CUBLAS_OP_T, CUBLAS_OP_N, (int)left_count, (int)right_count,
                           rows / parts, &one, left, rows, rows / parts, right, rows, rows / parts,
                           &zero, sums, (int)left_count, cells, parts));
  (void)PB_CUDA(gpu, pb_launch_add_doubles(gpu->compute, sums, parts, cells, totals));
}

static void add_sums(const pb_workspace *work, const double *values, int64_t count,
                     double *totals) {
  add_products(work, work->designs[0], 1, values, count, totals);  // by the intercept
}

// totals[count][columns] += Z' * values, or for a wide design the same with Z's values squared.
static void add_scores(const pb_workspace *work, int matrix, bool squared, const double *values,
                       int64_t count, double *totals) {
  const pb_basis *basis = &work->gpu->bases[matrix];
  if (basis->is_wide) {
    (void)PB_CUDA(work->gpu, pb_launch_wide_backward(&work->segment, matrix, basis, count, squared,
                                                     values, totals));
  } else {
    add_products(work, work->designs[matrix], basis->columns, values, count, totals);
  }
}

static void add_fit(const pb_workspace *work, const pb_job *job, int stage, const double *values,
                    double *totals) {
  pb_device *gpu = work->gpu;
  const int64_t rows = work->segment.rows;
  const int parts = pb_parts(&job->recipe, stage);
  const int matrix = gpu->pass.matrix_of[pb_use_of(stage)];
  const double *design = work->designs[matrix];
  const int64_t columns = pb_stage_columns(&gpu->pass, stage);
  add_sums(work, values, PB_FIT_SUMS, totals + job->layout.sums[stage]);
  add_scores(work, matrix, false, values + PB_FIT_SUMS * rows, parts,
             totals + job->layout.products[stage]);
  if (job->sums_curvatures[stage])
    add_scores(work, matrix, true, values + (PB_FIT_SUMS + 1) * rows, 1,
               totals + job->layout.curvatures[stage]);
  for (int64_t squared = 0; job->sums_moments[stage] && squared < 2; squared++) {
    add_scores(work, matrix, squared, values + PB_FIT_WEIGHT * rows, 1,
               totals + job->layout.moments[stage] + squared * columns);
  }
  if (pb_pass_is_wide(&gpu->pass)) return;
  double *weighted = PB_RESERVE(gpu, PB_SCRATCH, double, columns *rows);
  for (int pair = 0; pair < pb_hessian_blocks(job, stage); pair++) {
    (void)PB_CUDA(gpu, pb_launch_scale(&work->segment, columns, design,
                                       values + (PB_FIT_SUMS + parts + pair) * rows, weighted));
    add_products(work, design, columns, weighted, columns,
                 totals + job->layout.hessians[stage] + pair * columns * columns);
  }
}

static void add_fits(const pb_workspace *work, const pb_job *job, const double *values,
                     double *totals) {
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (!job->fits[stage]) continue;
    add_fit(work, job, stage, values, totals);
    values += pb_fit_value_count(pb_parts(&job->recipe, stage)) * work->segment.rows;
  }
}

// [means], or NULL if the model has no directions.
static const double *project(const pb_workspace *work, const pb_job *job, int stage, int part) {
  const pb_pass *pass = &work->gpu->pass;
  const double *directions = job->directions[pb_model_of(stage, work->segment.arm)];
  if (!directions) return NULL;
  double *projections = PB_RESERVE(work->gpu, PB_SCRATCH, double, job->means * work->segment.rows);
  pb_multiply(work, pass->matrix_of[pb_use_of(stage)],
              directions + (int64_t)part * job->means * pb_stage_columns(pass, stage), job->means,
              projections);
  return projections;
}

static void add_gradients(const pb_workspace *work, const pb_job *job, const double *values,
                          double *totals) {
  const pb_pass *pass = &work->gpu->pass;
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const pb_predictor predictor = pb_slot_predictor(pass, &job->recipe, work->segment.arm, slot);
    if (predictor.stage == PB_TRIM_STAGE || !job->fits[predictor.stage]) continue;
    const int64_t columns = pb_stage_columns(pass, predictor.stage);
    const int64_t place = slot - pb_first_slot(&job->recipe, predictor.stage);
    add_scores(work, predictor.matrix, false,
               values + (int64_t)slot * job->means * work->segment.rows, job->means,
               totals + job->layout.products[predictor.stage] + place * job->means * columns);
  }
}

static void scatter(const pb_workspace *work, const double *values, int64_t count, int64_t first) {
  const pb_pass *pass = &work->gpu->pass;
  (void)PB_CUDA(work->gpu, pb_launch_scatter(&work->segment, work->inputs.places, values, count,
                                             first, pass->value_count, pass->row_values));
}

static void write_rows(const pb_workspace *work, const pb_job *job, double *shares) {
  pb_device *gpu = work->gpu;
  const pb_segment *segment = &work->segment;
  double *values = shares + pb_slot_count(&job->recipe) * segment->rows;
  for (int stage = PB_SCORE_STAGE; stage < PB_STAGES; stage++) {
    for (int part = 0; part < pb_parts(&job->recipe, stage); part++) {
      const double *projections = project(work, job, stage, part);
      if (!projections) continue;
      const int slot = pb_first_slot(&job->recipe, stage) + part;
      (void)PB_CUDA(
          gpu, pb_launch_add_scaled(segment, job->means, projections, shares + slot * segment->rows,
                                    values + PB_ROW_INFLUENCE * segment->rows));
    }
  }
  scatter(work, values, PB_ROW_INFLUENCE + job->means, job->first_value);
  if (!job->measures_lengths) return;
  for (int use = 0; use < PB_LENGTHS; use++) {
    const int matrix = gpu->pass.matrix_of[use];
    if (use == 0 || matrix != gpu->pass.matrix_of[use - 1])
      (void)PB_CUDA(gpu,
                    pb_launch_lengths(segment, &gpu->bases[matrix], work->designs[matrix], values));
    scatter(work, values, 1, use);
  }
}

// Beyond the terms: see pb_launch_rows.
static int64_t value_count(pb_pass_kind kind, const pb_job *job) {
  const int64_t slots = pb_slot_count(&job->recipe);
  if (kind == PB_PASS_ROWS) return slots + PB_ROW_INFLUENCE + job->means;
  if (kind == PB_PASS_SLOPES) return slots * job->means;
  int64_t count = 0;
  for (int stage = 0; stage < PB_STAGES; stage++)
    count += job->fits[stage] ? pb_fit_value_count(pb_parts(&job->recipe, stage)) : 0;
  return count;
}

static void run_job(const pb_workspace *work, const pb_job *job) {
  pb_device *gpu = work->gpu;
  const pb_pass_kind kind = gpu->pass.kind;
  const int terms = pb_term_count(&job->recipe);
  double *values =
      PB_RESERVE(gpu, PB_VALUES, double, (terms + value_count(kind, job)) * work->segment.rows);
  if (!values) return;
  pb_lane_group group = {0};
  if (job->lane != PB_FULL_SAMPLE)
    group = pb_load_lanes(work, job->lane / PB_LANES * PB_LANES, PB_LANES);
  const double *projections =
      kind == PB_PASS_SLOPES ? project(work, job, PB_OUTCOME_STAGE, 0) : NULL;
  (void)PB_CUDA(
      gpu, pb_launch_rows(&work->segment, kind, job, &group, &work->inputs, projections, values));
  double *rest = values + terms * work->segment.rows;
  if (kind == PB_PASS_ROWS) {
    write_rows(work, job, rest);
    return;
  }
  double *totals = pb_arm_totals(&gpu->pass, job, work->segment.arm);
  add_sums(work, values, terms, totals);
  (kind == PB_PASS_FIT ? add_fits : add_gradients)(work, job, rest, totals);
}

void pb_run_double_pass(pb_workspace *work) {
  const pb_device *gpu = work->gpu;
  for (const pb_device_job *job = gpu->jobs; job < gpu->jobs + gpu->pass.job_count; job++) {
    if (job->job.group != work->segment.cell / gpu->pass.arms) continue;
    pb_load_job(work, job);
    run_job(work, &job->job);
  }
}
