// The fit and influence passes: a kernel for the rows' formulas, and cuBLAS for the sums.
#include "kernels/cuda/gpu.h"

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

static void fit(const pb_workspace *work, const pb_job *job, const pb_layout *layout,
                double *values, double *totals) {
  pb_device *gpu = work->gpu;
  const pb_pass *pass = &gpu->pass;
  const int64_t rows = work->segment.rows;
  pb_lane_group group = {0};
  if (job->lane != PB_FULL_SAMPLE)
    group = pb_load_lanes(work, job->lane / PB_LANES * PB_LANES, PB_LANES);
  (void)PB_CUDA(gpu, pb_launch_fit_rows(&work->segment, job, &group, &work->inputs, values));
  for (int use = 0; use < PB_USES; use = pb_end_of_run(pass, use)) {
    const int first = pb_first_product(use);
    add_products(work, work->designs[pass->matrix_of[use]], pb_use_columns(pass, use),
                 values + first * rows, pb_first_product(pb_end_of_run(pass, use)) - first,
                 totals + layout->products[use]);
  }
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    if (!job->fits[use]) continue;
    const double *design = work->designs[pass->matrix_of[use]];
    const int64_t columns = pb_use_columns(pass, use);
    double *weighted = PB_RESERVE(gpu, PB_SCRATCH, double, columns *rows);
    (void)PB_CUDA(gpu, pb_launch_scale(&work->segment, columns, design,
                                       values + (PB_FIT_CURVATURE + use) * rows, weighted));
    add_products(work, design, columns, weighted, columns, totals + layout->hessians[use]);
  }
}

static void influence(const pb_workspace *work, const pb_job *job, const pb_layout *layout,
                      double *values, double *totals) {
  pb_device *gpu = work->gpu;
  const pb_segment *segment = &work->segment;
  const int64_t cells = job->effects * segment->rows;
  double *projections = PB_RESERVE(gpu, PB_SCRATCH, double, 2 * cells);
  unsigned *histogram = PB_RESERVE(gpu, PB_COUNTS, unsigned, PB_SCORE_BINS);
  if (gpu->status != PB_OK) return;
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    const int matrix = gpu->pass.matrix_of[use];
    pb_multiply(work, matrix, job->directions[pb_model_of(use, segment->arm)], job->effects,
                projections + use * cells);
    (void)PB_CUDA(gpu, pb_launch_lengths(segment, &gpu->bases[matrix], work->designs[matrix],
                                         values + (PB_INFLUENCE_LENGTH + use) * segment->rows));
  }
  pb_fill(gpu, histogram, 0, PB_SCORE_BINS * sizeof *histogram);
  (void)PB_CUDA(gpu,
                pb_launch_influence_rows(segment, job, &work->inputs, projections,
                                         values + PB_INFLUENCE_MOMENTS * segment->rows, histogram));
  (void)PB_CUDA(gpu, pb_launch_add_counts(gpu->compute, histogram, PB_SCORE_BINS,
                                          totals + layout->histogram));
}

void pb_run_double_pass(const pb_workspace *work) {
  pb_device *gpu = work->gpu;
  for (int64_t index = 0; index < gpu->pass.job_count; index++) {
    const pb_job *job = &gpu->jobs[index].job;
    const pb_layout layout = pb_job_layout(&gpu->pass, job);
    double *values =
        PB_RESERVE(gpu, PB_VALUES, double, pb_max(PB_FIT_VALUES, layout.sums) * work->segment.rows);
    if (!values) return;
    double *totals = job->totals[work->segment.arm];
    pb_load_job(work, &gpu->jobs[index]);
    (gpu->pass.kind == PB_PASS_FIT ? fit : influence)(work, job, &layout, values, totals);
    add_products(work, work->designs[0], 1, values, layout.sums, totals);  // by the intercept
  }
}
