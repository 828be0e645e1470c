#include "host/learn/gp/kernel.h"

#include <cblas.h>

#include "host/fit/cholesky.h"
#include "kernels/base/clones.h"
#include "kernels/math/portable.h"

// Wide enough to leave each arm's mean, or its log odds, to the data.
static const double constant_size = 2;

static bool is_curved(pb_examples examples, int64_t column) {
  const float first = examples.x[column];
  float second = first;
  for (int64_t i = 1; i < examples.rows; i++) {
    const float value = examples.x[i * examples.columns + column];
    if (value == first || value == second) continue;
    if (second != first) return true;
    second = value;
  }
  return false;
}

static int64_t add_settings(pb_gp_kernel *kernel, int64_t count, double centre, double spread) {
  const int64_t first = kernel->setting_count;
  for (; kernel->setting_count < first + count; kernel->setting_count++) {
    kernel->centres[kernel->setting_count] = centre;
    kernel->spreads[kernel->setting_count] = spread;
  }
  return first;
}

// Its members' squares are expected to add up to `total` squared.
static int64_t add_group(pb_gp_kernel *kernel, int64_t members, double total) {
  const int64_t first = add_settings(kernel, 1, log(total / sqrt(pb_max(members, 1))), 1);
  add_settings(kernel, members, 0, 1);
  return first;
}

// Sizes are in standard deviations of the outcome, or in log odds. No prior lets a size reach zero,
// so an effect that seems constant stays in doubt away from the data.
static void lay_out_settings(pb_gp_kernel *kernel) {
  kernel->curve_at = add_group(kernel, kernel->curved_count, 0.3);
  kernel->decay_at = add_settings(kernel, 1, 1.5, 0.7);
  for (int part = 0; part < kernel->parts; part++) {
    kernel->line_at[part] = add_group(kernel, kernel->columns, part == PB_GP_SHARED ? 0.5 : 0.2);
    kernel->scale_at[part] = add_group(kernel, kernel->columns, 0.7);
  }
  kernel->reach_at = add_settings(kernel, kernel->parts, log(0.5), 1);
  kernel->height_at = add_settings(kernel, kernel->parts, log(0.5), 1);
  kernel->gap_at = add_settings(kernel, 1, log(0.4), 0.7);
  kernel->noise_at = add_settings(kernel, 2, log(0.6), 1);
  kernel->noise_slope_at =
      add_settings(kernel, kernel->columns, 0, 0.3 / sqrt(kernel->columns + 1));
  kernel->direction_at = add_settings(kernel, kernel->columns, 0, 1 / sqrt(kernel->columns + 1));
}

void pb_gp_kernel_make(pb_gp_kernel *kernel, const pb_lesson *lesson, pb_arena *arena) {
  const int64_t columns = lesson->examples.columns, most_settings = 7 * columns + 13;
  *kernel = (pb_gp_kernel){
      .columns = columns,
      .curved = PB_NEW(arena, int32_t, columns),
      .parts = lesson->y ? PB_GP_PARTS : 1,
      .is_binary = !lesson->y || lesson->family == PB_BINOMIAL,
      .centres = PB_NEW(arena, double, most_settings),
      .spreads = PB_NEW(arena, double, most_settings),
      .feature_sizes = PB_NEW(arena, double, (PB_GP_PARTS + PB_GP_CURVE_TERMS) * (columns + 1)),
      .scales = {PB_NEW(arena, double, columns + 1), PB_NEW(arena, double, columns + 1)}};
  if (arena->failed) return;
  for (int32_t j = 0; j < columns; j++) {
    if (is_curved(lesson->examples, j)) kernel->curved[kernel->curved_count++] = j;
  }
  int64_t treated = 0;
  for (int64_t i = 0; i < lesson->examples.rows; i++) treated += lesson->arms[i] == PB_TREATED;
  kernel->treated_share = (double)treated / lesson->examples.rows;
  kernel->lines = kernel->parts * (columns + 1);
  kernel->features = kernel->lines + PB_GP_CURVE_TERMS * kernel->curved_count;
  lay_out_settings(kernel);
}

static double group_member(const double *group, int64_t member) {
  return exp(group[0] + group[1 + member]);
}

static void add_to_group(double *group, int64_t member, double slope) {
  group[0] += slope;
  group[1 + member] += slope;
}

// A part enters times this. The effect is centred, so the shared part is the usual outcome.
static double arm_code(const pb_gp_kernel *kernel, int part, int arm) {
  return part == PB_GP_SHARED ? 1 : arm - kernel->treated_share;
}

void pb_gp_set(pb_gp_kernel *kernel, const double *settings) {
  kernel->settings = settings;
  kernel->gaps[PB_GP_SHARED] = kernel->parts > 1 ? exp(settings[kernel->gap_at]) : 0;
  double *size = kernel->feature_sizes;
  for (int part = 0; part < kernel->parts; part++) {
    *size++ = constant_size;
    for (int64_t j = 0; j < kernel->columns; j++) {
      *size++ = group_member(settings + kernel->line_at[part], j);
      kernel->scales[part][j] = group_member(settings + kernel->scale_at[part], j);
    }
    kernel->scales[part][kernel->columns] = exp(settings[kernel->reach_at + part]);
    const double height = exp(settings[kernel->height_at + part]);
    for (int arm = 0; arm < 2; arm++)
      kernel->loadings[part][arm] = height * arm_code(kernel, part, arm);
  }
  for (int64_t j = 0; j < kernel->curved_count; j++) {
    for (int term = 1; term <= PB_GP_CURVE_TERMS; term++)
      *size++ =
          group_member(settings + kernel->curve_at, j) * pow(term, -settings[kernel->decay_at]);
  }
}

// A part with very short length scales would pass for noise, so their inverses' squares cost extra.
double pb_gp_log_prior(const pb_gp_kernel *kernel, double *gradient) {
  double sum = 0;
  for (int64_t j = 0; j < kernel->setting_count; j++) {
    const double departure = (kernel->settings[j] - kernel->centres[j]) / kernel->spreads[j];
    sum -= departure * departure / 2;
    gradient[j] = -departure / kernel->spreads[j];
  }
  for (int part = 0; part < kernel->parts; part++) {
    const double *scales = kernel->scales[part], reach = scales[kernel->columns];
    for (int64_t j = 0; j < kernel->columns; j++) {
      const double along = reach * kernel->settings[kernel->direction_at + j];
      sum -= scales[j] * scales[j] + along * along;
      add_to_group(gradient + kernel->scale_at[part], j, -2 * scales[j] * scales[j]);
      gradient[kernel->reach_at + part] -= 2 * along * along;
      gradient[kernel->direction_at + j] -= 2 * along * reach;
    }
  }
  return sum;
}

pb_gp_points pb_gp_points_make(const pb_gp_kernel *kernel, int64_t count, pb_arena *arena) {
  pb_gp_points points = {count, .features = PB_NEW(arena, double, kernel->features *count)};
  for (int part = 0; part < kernel->parts; part++) {
    points.coordinates[part] = PB_NEW(arena, double, (kernel->columns + 2) * count);
    points.norms[part] = PB_NEW(arena, double, count);
    points.loadings[part] = PB_NEW(arena, double, count);
  }
  return points;
}

pb_gp_points pb_gp_points_slice(const pb_gp_kernel *kernel, const pb_gp_points *points,
                                int64_t first, int64_t count) {
  pb_gp_points slice = {count, .features = points->features + first * kernel->features};
  for (int part = 0; part < kernel->parts; part++) {
    slice.coordinates[part] = points->coordinates[part] + first * (kernel->columns + 2);
    slice.norms[part] = points->norms[part] + first;
    slice.loadings[part] = points->loadings[part] + first;
  }
  return slice;
}

PB_CLONED static void place_curves(const pb_gp_kernel *kernel, const float *x,
                                   double *restrict terms) {
  const double *sizes = kernel->feature_sizes + kernel->lines;
  for (int64_t j = 0; j < kernel->curved_count; j++) {
    const double squeezed = pb_gp_squeeze(x[kernel->curved[j]]);
    double before = 1, term = squeezed;
    for (int k = 0; k < PB_GP_CURVE_TERMS; k++) {
      *terms++ = term * *sizes++;
      const double next = 2 * squeezed * term - before;
      before = term;
      term = next;
    }
  }
}

void pb_gp_place(const pb_gp_kernel *kernel, const float *x, int arm, pb_gp_points *points,
                 int64_t i) {
  const int64_t columns = kernel->columns;
  double *features = points->features + i * kernel->features;
  double projection = 0;
  for (int64_t j = 0; j < columns; j++)
    projection += kernel->settings[kernel->direction_at + j] * x[j];
  for (int part = 0; part < kernel->parts; part++) {
    const double code = arm_code(kernel, part, arm);
    const double *sizes = kernel->feature_sizes + part * (columns + 1);
    double *lines = features + part * (columns + 1);
    double *coordinates = points->coordinates[part] + i * (columns + 2);
    lines[0] = code * sizes[0];
    for (int64_t j = 0; j < columns; j++) {
      lines[1 + j] = code * sizes[1 + j] * x[j];
      coordinates[j] = kernel->scales[part][j] * x[j];
    }
    coordinates[columns] = kernel->scales[part][columns] * projection;
    coordinates[columns + 1] = kernel->gaps[part] * arm;
    points->norms[part][i] = pb_dot(columns + 2, coordinates, coordinates);
    points->loadings[part][i] = kernel->loadings[part][arm];
  }
  place_curves(kernel, x, features + kernel->lines);
}

// `nearness` comes as the products of the coordinates.
PB_CLONED static void add_part(const pb_gp_points *left, const pb_gp_points *right, int part,
                               double *restrict nearness, double *restrict out, int64_t stride) {
  const double *norms = right->norms[part], *loadings = right->loadings[part];
  const int64_t count = right->count;
  for (int64_t i = 0; i < left->count; i++, nearness += count, out += stride) {
    const double start = 4 + left->norms[part][i], loading = left->loadings[part][i];
    for (int64_t j = left == right ? i : 0; j < count; j++) {
      nearness[j] = 4 / (start + norms[j] - 2 * nearness[j]);
      out[j] += loading * loadings[j] * nearness[j] * nearness[j];
    }
  }
}

// The products of the rows of two matrices: only the upper triangle if they are the same points'.
static void cross(const pb_gp_points *left, const pb_gp_points *right, const double *of_left,
                  const double *of_right, int depth, int width, double *out, int stride) {
  const int rows = (int)left->count;
  if (left == right) {
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasNoTrans, rows, depth, 1, of_left, width, 0, out,
                stride);
  } else {
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, (int)right->count, depth, 1, of_left,
                width, of_right, width, 0, out, stride);
  }
}

void pb_gp_covariances(const pb_gp_kernel *kernel, const pb_gp_points *left,
                       const pb_gp_points *right, int64_t first_feature, double *out,
                       int64_t stride, double *const *nearness) {
  const int features = (int)kernel->features, width = (int)kernel->columns + 2;
  cross(left, right, left->features + first_feature, right->features + first_feature,
        features - (int)first_feature, features, out, (int)stride);
  for (int part = 0; part < kernel->parts; part++) {
    cross(left, right, left->coordinates[part], right->coordinates[part], width, width,
          nearness[part], (int)right->count);
    add_part(left, right, part, nearness[part], out, stride);
  }
}

double pb_gp_own_covariance(const pb_gp_kernel *kernel, const pb_gp_points *points, int64_t i,
                            int arm, int other_arm) {
  const double *curves = points->features + i * kernel->features + kernel->lines;
  double sum = pb_dot(kernel->features - kernel->lines, curves, curves);
  for (int part = 0; part < kernel->parts; part++) {
    const double gap = kernel->gaps[part] * (arm - other_arm), nearness = 4 / (4 + gap * gap);
    sum += kernel->loadings[part][arm] * kernel->loadings[part][other_arm] * nearness * nearness;
  }
  return sum;
}

// With K = F F', the derivative by the log size of F's column f is 2 f' slopes f. That is
// twice the sum over a triangle whose diagonal is halved.
static void chain_features(const pb_gp_kernel *kernel, const pb_gp_points *points, double *slopes,
                           double *room, double *gradient) {
  const int count = (int)points->count, features = (int)kernel->features;
  for (int64_t i = 0; i < count; i++) slopes[i * count + i] /= 2;
  memcpy(room, points->features, sizeof *room * count * features);
  cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans, CblasNonUnit, count, features, 4,
              slopes, count, room, features);
  for (int64_t f = 0; f < features; f++) {
    const double slope = cblas_ddot(count, room + f, features, points->features + f, features);
    if (f >= kernel->lines) {
      add_to_group(gradient + kernel->curve_at, (f - kernel->lines) / PB_GP_CURVE_TERMS, slope);
      gradient[kernel->decay_at] -= slope * log(1 + (f - kernel->lines) % PB_GP_CURVE_TERMS);
    } else if (f % (kernel->columns + 1) > 0) {
      add_to_group(gradient + kernel->line_at[f / (kernel->columns + 1)],
                   f % (kernel->columns + 1) - 1, slope);
    }
  }
}

// Returns the derivative by the part's log height. `nearness` becomes the symmetric pulls: the
// derivative by point i's coordinates c is the sum of pull[i][j] c[j], and each row adds up to 0.
PB_CLONED static double find_pulls(const pb_gp_points *points, int part, const double *slopes,
                                   double *restrict nearness, double *restrict totals) {
  const double *loadings = points->loadings[part];
  const int64_t count = points->count;
  double by_height = 0;
  memset(totals, 0, count * sizeof *totals);
  for (int64_t i = 0; i < count; i++, slopes += count, nearness += count) {
    const double twice = 2 * loadings[i];
    double terms = 0, total = 0;
#pragma omp simd reduction(+ : terms, total)
    for (int64_t j = i + 1; j < count; j++) {
      const double term = twice * slopes[j] * loadings[j] * nearness[j] * nearness[j];
      terms += term;
      nearness[j] *= term;
      total += nearness[j];
      totals[j] += nearness[j];
    }
    by_height += 2 * terms + twice * slopes[i] * loadings[i];
    nearness[i] = -totals[i] - total;
  }
  return by_height;
}

static void chain_part(const pb_gp_kernel *kernel, const pb_gp_points *points, int part,
                       const float *x, const double *slopes, double *nearness, double *room,
                       double *gradient) {
  const int count = (int)points->count, columns = (int)kernel->columns, width = columns + 2;
  gradient[kernel->height_at + part] += find_pulls(points, part, slopes, nearness, room);
  const double *coordinates = points->coordinates[part];
  cblas_dsymm(CblasRowMajor, CblasLeft, CblasUpper, count, width, 1, nearness, count, coordinates,
              width, 0, room, width);
  for (int64_t j = 0; j < columns; j++) {
    add_to_group(gradient + kernel->scale_at[part], j,
                 cblas_ddot(count, room + j, width, coordinates + j, width));
  }
  gradient[kernel->reach_at + part] +=
      cblas_ddot(count, room + columns, width, coordinates + columns, width);
  gradient[kernel->gap_at] +=
      cblas_ddot(count, room + columns + 1, width, coordinates + columns + 1, width);
  for (int64_t i = 0; i < count; i++) {
    const double slope = room[i * width + columns] * kernel->scales[part][columns];
    for (int64_t j = 0; j < columns; j++)
      gradient[kernel->direction_at + j] += slope * x[i * columns + j];
  }
}

void pb_gp_chain(const pb_gp_kernel *kernel, const pb_gp_points *points, const float *x,
                 double *slopes, double *const *nearness, double *room, double *gradient) {
  for (int part = 0; part < kernel->parts; part++)
    chain_part(kernel, points, part, x, slopes, nearness[part], room, gradient);
  chain_features(kernel, points, slopes, room, gradient);
}
