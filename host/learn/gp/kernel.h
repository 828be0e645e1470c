// The prior covariance of the outcome's mean, or of its log odds, between two rows.
//
//   k = lines + curves + sum over parts of loading(arm) loading(arm') (1 + distance^2 / 4)^-2
//
// One part is shared by the arms, and the other is the effect's. Each has a line in every column,
// and a length scale for every column and for one projection of them all. The curves are shared.
// In the shared part the arm is a coordinate too, so whatever shapes the outcome may shape the
// effect.
#ifndef PB_GP_KERNEL_H
#define PB_GP_KERNEL_H

#include "host/learn/learner.h"
#include "kernels/base/arena.h"

enum { PB_GP_SHARED, PB_GP_EFFECT, PB_GP_PARTS };

// Each column that is not a flag has a curve of this many rational Chebyshev functions.
enum { PB_GP_CURVE_TERMS = 8 };

// Settings are one vector. A group in it is a common logarithm, then each member's departure from
// that. The fields from `line_at` on are places in the vector.
typedef struct pb_gp_kernel {
  int64_t columns, curved_count;
  int32_t *curved;  // [curved_count]: the columns with more than two values
  int parts;        // 1 for a model of the arms
  bool is_binary;
  double treated_share;
  int64_t lines, features;  // features are each part's constant and lines, then the curves' terms

  int64_t line_at[PB_GP_PARTS], curve_at;  // groups of standard deviations
  int64_t decay_at;                        // a curve's term k is scaled by k^-decay
  int64_t scale_at[PB_GP_PARTS];           // groups of inverse length scales
  int64_t reach_at;                        // [parts]: log inverse length scale of the projection
  int64_t height_at;                       // [parts]: the log standard deviation
  int64_t gap_at;                          // the log distance between the arms, in the shared part
  int64_t noise_at;                        // [2]: log standard deviation in each arm
  int64_t noise_slope_at;                  // [columns]: its slopes in the squeezed columns
  int64_t direction_at;                    // [columns]: the projection
  int64_t setting_count;
  double *centres, *spreads;  // [setting_count]: of the settings' independent normal priors

  // What pb_gp_set derives from the settings.
  const double *settings;
  double *feature_sizes;        // [features]
  double *scales[PB_GP_PARTS];  // [columns + 1]: the last is the projection's
  double loadings[PB_GP_PARTS][2];
  double gaps[PB_GP_PARTS];
} pb_gp_kernel;

// Rows as the kernel sees them.
typedef struct pb_gp_points {
  int64_t count;
  double *features;                  // [count][features]: their products are lines and curves
  double *coordinates[PB_GP_PARTS];  // [count][columns + 2]: the columns, the projection, the arm
  double *norms[PB_GP_PARTS];        // [count]: the coordinates' sums of squares
  double *loadings[PB_GP_PARTS];     // [count]
} pb_gp_points;

// Into (-1, 1), which tames a column's outliers.
static inline double pb_gp_squeeze(double value) {
  return value / sqrt(4 + value * value);
}

void pb_gp_kernel_make(pb_gp_kernel *kernel, const pb_lesson *lesson, pb_arena *arena);

// `settings` must outlive their use.
void pb_gp_set(pb_gp_kernel *kernel, const double *settings);

// The log prior density of the settings, less a constant. Writes its gradient.
double pb_gp_log_prior(const pb_gp_kernel *kernel, double *gradient);

pb_gp_points pb_gp_points_make(const pb_gp_kernel *kernel, int64_t count, pb_arena *arena);
pb_gp_points pb_gp_points_slice(const pb_gp_kernel *kernel, const pb_gp_points *points,
                                int64_t first, int64_t count);

// Makes point `i` of a row in an arm.
void pb_gp_place(const pb_gp_kernel *kernel, const float *x, int arm, pb_gp_points *points,
                 int64_t i);

// Covariances from the features from `first_feature` on, and the parts, into
// out[left.count][stride]. Each of `nearness` is [left.count][right.count], and is left holding
// that part's 1 / (1 + distance^2 / 4). If `left` is `right`, only upper triangles are written.
void pb_gp_covariances(const pb_gp_kernel *kernel, const pb_gp_points *left,
                       const pb_gp_points *right, int64_t first_feature, double *out,
                       int64_t stride, double *const *nearness);

// The covariance, without the lines, of one row's values in two arms.
double pb_gp_own_covariance(const pb_gp_kernel *kernel, const pb_gp_points *points, int64_t i,
                            int arm, int other_arm);

// Given a function's derivatives by the covariances of `points`, in the upper triangle of
// slopes[count][count], adds those by the settings to `gradient`. It spoils `slopes` and
// `nearness`. `room` is [count][features + 1].
void pb_gp_chain(const pb_gp_kernel *kernel, const pb_gp_points *points, const float *x,
                 double *slopes, double *const *nearness, double *room, double *gradient);

#endif
