// A group is too small to repay a trip to a GPU, so its products are always the CPU's.
#include "host/learn/network/distance.h"

#include "kernels/base/clones.h"
#include "kernels/cpu/multiply.h"
#include "kernels/math/functions.h"

enum { PITCH = PB_MOST_POINTS + 6, MOST_ITERATIONS = 200 };
typedef float pairs[PB_MOST_POINTS][PITCH];

static const double blur = 0.15;       // the entropy's weight in the transport's cost
static const float softening = 1e-3F;  // under a length's root, which has no slope at 0

// Centres and scales the points, and returns the factor.
PB_CLONED static float standardise(pb_point_group *group) {
  const int64_t count = group->count;
  const int64_t width = group->width;
  float means[PB_MOST_WIDTH] = {0};
  float squares[PB_MOST_WIDTH] = {0};
  for (int64_t i = 0; i < count; i++) {
    for (int64_t k = 0; k < width; k++) means[k] += group->points[i * width + k];
  }
  for (int64_t k = 0; k < width; k++) means[k] /= count;
  for (int64_t i = 0; i < count; i++) {
    for (int64_t k = 0; k < width; k++) {
      const float centred = group->points[i * width + k] -= means[k];
      squares[k] += centred * centred;
    }
  }
  float spread = 1e-6F;
  for (int64_t k = 0; k < width; k++) spread += 2 * squares[k] / count;
  const float factor = 1 / sqrtf(spread);
  for (int64_t at = 0; at < count * width; at++) group->points[at] *= factor;
  return factor;
}

PB_CLONED static void square_lengths(const pb_point_group *group, pairs squares) {
  const int64_t count = group->count;
  pb_multiply_on_cpu(
      &(pb_multiplication){count, count, group->width, .left = {group->points, group->width},
                           .right = {group->points, group->width, true}, .out = squares,
                           .out_stride = PITCH},
      1, 0);
  float norms[PB_MOST_POINTS];
  for (int64_t i = 0; i < count; i++) norms[i] = squares[i][i];
  for (int64_t i = 0; i < count; i++) {
    for (int64_t j = 0; j < count; j++) squares[i][j] = norms[i] + norms[j] - 2 * squares[i][j];
  }
}

// The maximum mean discrepancy with a Gaussian kernel (Gretton and others 2012): the root of
// sum u_i u_j exp(-square_ij), where u is the masses with the controls' negated.
PB_CLONED static double discrepancy(pb_point_group *group, pairs squares, pairs slopes) {
  const int64_t count = group->count;
  float u[PB_MOST_POINTS];
  for (int64_t i = 0; i < count; i++) u[i] = (i < group->controls ? -1 : 1) * group->masses[i];
  double total = 1e-4;  // more than the rounding, so that the root has a slope
  for (int64_t i = 0; i < count; i++) {
    float witness = 0;
#pragma omp simd reduction(+ : witness)
    for (int64_t j = 0; j < count; j++) witness += slopes[i][j] = u[j] * pb_exp_f32(-squares[i][j]);
    group->mass_slopes[i] = i < group->controls ? -witness : witness;
    total += u[i] * witness;
  }
  const double distance = sqrt(total);
  for (int64_t i = 0; i < count; i++) {
    group->mass_slopes[i] /= distance;
    const float factor = -u[i] / (2 * distance);
    for (int64_t j = 0; j < count; j++) slopes[i][j] *= factor;
  }
  return distance;
}

// Scales the kernel until its sums are the masses (Sinkhorn's iteration).
PB_CLONED static void match_masses(const pb_point_group *group, const double *kernel,
                                   double *scales) {
  const int64_t controls = group->controls;
  const int64_t treated = group->count - controls;
  double *right = scales + controls;
  memcpy(scales, group->masses, group->count * sizeof(double));
  double misplaced = 1;
  for (int iteration = 0; iteration < MOST_ITERATIONS && misplaced > 1e-3; iteration++) {
    double sums[PB_MOST_POINTS] = {0};
    for (int64_t i = 0; i < controls; i++) {
      const double *line = kernel + i * treated;
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t j = 0; j < treated; j++) sum += line[j] * right[j];
      const double scale = scales[i] = group->masses[i] / sum;
      for (int64_t j = 0; j < treated; j++) sums[j] += scale * line[j];
    }
    misplaced = 0;
    for (int64_t j = 0; j < treated; j++) {
      misplaced += fabs(right[j] * sums[j] - group->masses[controls + j]);
      right[j] = group->masses[controls + j] / sums[j];
    }
  }
}

// The Wasserstein distance, smoothed (Cuturi 2013): the least mean length of a plan that carries
// one arm to the other, plus `blur` times the plan's divergence from the product of the masses. At
// the best plan, the derivatives by the lengths are the plan, and by the masses the potentials.
PB_CLONED static double transport(pb_point_group *group, pairs squares, pairs slopes) {
  const int64_t controls = group->controls;
  const int64_t treated = group->count - controls;
  double kernel[PB_MOST_POINTS * PB_MOST_POINTS / 4] = {0};
  double scales[PB_MOST_POINTS];
  memset(slopes, 0, sizeof(pairs));
  for (int64_t i = 0; i < controls; i++) {
#pragma omp simd
    for (int64_t j = 0; j < treated; j++) {
      const float length = slopes[i][controls + j] = sqrtf(squares[i][controls + j] + softening);
      kernel[i * treated + j] = pb_exp_f32(length * (float)(-1 / blur));
    }
  }
  match_masses(group, kernel, scales);
  for (int64_t i = 0; i < controls; i++) {
    float *line = &slopes[i][controls];
    for (int64_t j = 0; j < treated; j++)
      line[j] = (float)(scales[i] * kernel[i * treated + j] * scales[controls + j]) / (4 * line[j]);
    for (int64_t j = 0; j < treated; j++) slopes[controls + j][i] = line[j];
  }
  double distance = 0;
  for (int64_t i = 0; i < group->count; i++) {
    group->mass_slopes[i] = blur * log(scales[i] / group->masses[i]);
    distance += group->masses[i] * group->mass_slopes[i];
  }
  return distance;
}

// From the symmetric derivatives S by the squares D to those by the points before scaling:
// 4 factor (sum_j S_ij (z_i - z_j) - z_i sum S D / count).
PB_CLONED static void chain_to_points(pb_point_group *group, pairs squares, pairs slopes,
                                      float factor) {
  const int64_t count = group->count;
  const int64_t width = group->width;
  float sums[PB_MOST_POINTS] = {0};
  float stretches[PB_MOST_POINTS] = {0};
  for (int64_t i = 0; i < count; i++) {
    for (int64_t j = 0; j < count; j++) {
      sums[j] += slopes[i][j];
      stretches[j] += slopes[i][j] * squares[i][j];
    }
  }
  float stretch = 0;
  for (int64_t i = 0; i < count; i++) stretch += stretches[i] / count;
  for (int64_t i = 0; i < count; i++) slopes[i][i] -= sums[i] - stretch;
  pb_multiply_on_cpu(&(pb_multiplication){count, width, count, .left = {slopes, PITCH},
                                          .right = {group->points, width},
                                          .out = group->point_slopes, .out_stride = width},
                     1, 0);
  for (int64_t at = 0; at < count * width; at++) group->point_slopes[at] *= -4 * factor;
}

double pb_measure_distance(pb_arm_distance kind, pb_point_group *group) {
  _Alignas(64) pairs squares;
  _Alignas(64) pairs slopes;
  const float factor = standardise(group);
  square_lengths(group, squares);
  const double distance =
      kind == PB_MMD ? discrepancy(group, squares, slopes) : transport(group, squares, slopes);
  chain_to_points(group, squares, slopes, factor);
  return distance;
}
