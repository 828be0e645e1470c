#include "host/learn/network/objective.h"

#include "host/learn/network/distance.h"
#include "kernels/base/clones.h"
#include "kernels/math/functions.h"

void pb_sort_into_batch(pb_minibatch *batch, const int64_t *rows, const uint8_t *arms,
                        int64_t count) {
  int64_t controls = 0;
  for (int64_t i = 0; i < count; i++) controls += arms[i] == PB_CONTROL;
  int64_t next[2] = {[PB_CONTROL] = 0, [PB_TREATED] = controls};
  for (int64_t i = 0; i < count; i++) batch->rows[next[arms[i]]++] = rows[i];
  batch->count = count;
  batch->controls = controls;
}

static float *cell(pb_twinned matrix, int64_t row, int64_t column) {
  return matrix.host + row * matrix.stride + column;
}

// One arm's part of a group.
typedef struct side {
  int arm;
  int64_t first, count;  // in the batch
  int64_t start;         // in the group
  double weight;
  double bends[PB_MOST_POINTS];  // the derivative of each tilt's logarithm by the head's output
} side;

// A tilt is exp(2 tanh(output / 2)), scaled so that the side keeps its total weight.
static void weigh_side(const pb_objective *objective, const pb_minibatch *batch, side *self,
                       double *tilts, pb_point_group *group) {
  const bool learns = batch->site->network.has_head[PB_WEIGHT_HEAD];
  double tilted = 0;
  for (int64_t i = 0; i < self->count; i++) {
    const int64_t at = self->first + i;
    const double weight = objective->lesson->weights[batch->rows[at]];
    if (learns) {
      const double bent = tanh(*cell(batch->outputs.values, at, PB_WEIGHT_HEAD + self->arm) / 2.0);
      self->bends[i] = 1 - bent * bent;
      tilts[at] = exp(2 * bent);
    }
    self->weight += weight;
    tilted += group->masses[self->start + i] = weight * tilts[at];
    memcpy(group->points + (self->start + i) * group->width, cell(batch->shared[1].values, at, 0),
           group->width * sizeof(float));
  }
  for (int64_t i = 0; i < self->count; i++) {
    group->masses[self->start + i] /= tilted;
    tilts[self->first + i] *= self->weight / tilted;
  }
}

// Returns half the side's unevenness, which is sum(mass * tilt) - 1.
static double teach_weights(pb_minibatch *batch, const side *self, const double *tilts,
                            const pb_point_group *group) {
  const double *masses = group->masses + self->start;
  double slopes[PB_MOST_POINTS];
  double mean_slope = 0;
  double unevenness = -1;
  for (int64_t i = 0; i < self->count; i++) {
    slopes[i] = group->mass_slopes[self->start + i] + PB_EVENNESS * tilts[self->first + i];
    mean_slope += masses[i] * slopes[i];
    unevenness += masses[i] * tilts[self->first + i];
  }
  for (int64_t i = 0; i < self->count; i++) {
    *cell(batch->outputs.slopes, self->first + i, PB_WEIGHT_HEAD + self->arm) =
        (float)(group->count * masses[i] * (slopes[i] - mean_slope) * self->bends[i]);
  }
  return unevenness / 2;
}

static void compare_group(const pb_objective *objective, pb_minibatch *batch, side sides[2],
                          double *tilts, pb_losses *losses) {
  pb_point_group group;
  group.controls = sides[PB_TREATED].start = sides[PB_CONTROL].count;
  group.count = group.controls + sides[PB_TREATED].count;
  group.width = batch->site->network.shared[1].outputs;
  for (int arm = 0; arm < 2; arm++) weigh_side(objective, batch, &sides[arm], tilts, &group);
  losses->compared += group.count;
  losses->distance += group.count * pb_measure_distance(objective->distance, &group);
  const float pull = (float)(objective->balance * group.count);
  for (const side *self = sides; self < sides + 2; self++) {
    for (int64_t i = 0; i < self->count; i++) {
      float *to = cell(batch->shared[1].slopes, self->first + i, 0);
      const float *from = group.point_slopes + (self->start + i) * group.width;
      for (int64_t k = 0; k < group.width; k++) to[k] = pull * from[k];
    }
    if (batch->site->network.has_head[PB_WEIGHT_HEAD])
      losses->unevenness += group.count * teach_weights(batch, self, tilts, &group);
  }
}

void pb_compare_arms(const pb_objective *objective, pb_minibatch *batch, double *tilts,
                     pb_losses *losses) {
  pb_fetch_representation(batch);
  const pb_twinned pulls = batch->shared[1].slopes;
  memset(pulls.host, 0, batch->count * pulls.stride * sizeof(float));
  for (int64_t i = 0; i < batch->count; i++) {
    tilts[i] = 1;
    memset(cell(batch->outputs.slopes, i, PB_WEIGHT_HEAD), 0, 2 * sizeof(float));
  }
  const int64_t groups = pb_divide_up(batch->count, PB_GROUP_ROWS);
  const int64_t sizes[2] = {batch->controls, batch->count - batch->controls};
  for (int64_t group = 0; group < groups; group++) {
    side sides[2];
    for (int arm = 0; arm < 2; arm++) {
      const int64_t first = sizes[arm] * group / groups;
      sides[arm] = (side){.arm = arm,
                          .first = arm * batch->controls + first,
                          .count = sizes[arm] * (group + 1) / groups - first};
    }
    if (sides[0].count > 0 && sides[1].count > 0)
      compare_group(objective, batch, sides, tilts, losses);
  }
}

// Returns the loss, and writes its derivative by the output.
static float judge(bool is_flag, float output, float target, float *slope) {
  if (!is_flag) {
    *slope = output - target;
    return *slope * *slope / 2;
  }
  const float odds = expf(-fabsf(output));
  *slope = (output > 0 ? 1 : odds) / (1 + odds) - target;
  return logf(1 + odds) + ((output > 0) - target) * output;
}

void pb_judge_outputs(const pb_objective *objective, pb_minibatch *batch, const double *tilts,
                      pb_losses *losses) {
  const pb_lesson *lesson = objective->lesson;
  for (int64_t i = 0; i < batch->count; i++) {
    const int64_t row = batch->rows[i];
    const int arm = i >= batch->controls;
    const double weight = lesson->weights[row];
    const float *outputs = cell(batch->outputs.values, i, 0);
    float *slopes = cell(batch->outputs.slopes, i, 0);
    losses->weight += weight;
    if (lesson->y) {
      const int head = PB_OUTCOME_HEAD + arm;
      const double share = tilts ? weight * tilts[i] : weight;
      const float target = (float)((lesson->y[row] - objective->y_centre) / objective->y_scale);
      losses->outcome +=
          share * judge(lesson->family == PB_BINOMIAL, outputs[head], target, &slopes[head]);
      slopes[head] *= (float)(share * objective->outcome);
    }
    if (batch->site->network.has_head[PB_SCORE_HEAD]) {
      losses->score += weight * judge(true, outputs[PB_SCORE_HEAD], arm, &slopes[PB_SCORE_HEAD]);
      slopes[PB_SCORE_HEAD] *= (float)(weight * objective->score);
    }
  }
}

PB_INLINE void add_decay(pb_layer layer, float decay, const float *parameters, float *gradient) {
#pragma omp simd
  for (int64_t at = layer.first; at < layer.end - layer.outputs; at++)
    gradient[at] += decay * parameters[at];
}

PB_CLONED static void penalise(const pb_objective *objective, const pb_network *network,
                               const float *parameters, float *gradient) {
  const pb_layer first = network->shared[0];
  for (int64_t column = 0; column < first.inputs; column++) {
    const int64_t start = first.first + column * first.outputs;
    float square = 1e-4F;  // rounds the length's corner at 0
#pragma omp simd reduction(+ : square)
    for (int64_t at = start; at < start + first.outputs; at++)
      square += parameters[at] * parameters[at];
    add_decay((pb_layer){.first = start, .end = start + first.outputs},
              (float)objective->sparsity / sqrtf(square), parameters, gradient);
  }
  add_decay(network->shared[1], (float)objective->decay, parameters, gradient);
  for (int head = 0; head < PB_HEADS; head++) {
    for (int i = 0; i < 2; i++)
      add_decay(network->heads[head][i], (float)objective->decay, parameters, gradient);
  }
  // All but the last bias, which is a constant effect.
  const pb_layer *control = network->heads[PB_OUTCOME_HEAD + PB_CONTROL];
  const int64_t apart = network->heads[PB_OUTCOME_HEAD + PB_TREATED][0].first - control[0].first;
  const float likeness = (float)objective->likeness;
#pragma omp simd
  for (int64_t at = control[0].first; at < control[1].end - 1; at++) {
    const float pull = likeness * (parameters[at] - parameters[at + apart]);
    gradient[at] += pull;
    gradient[at + apart] -= pull;
  }
}

void pb_penalise_parameters(const pb_objective *objective, const pb_network *network,
                            const float *parameters, float *gradient) {
  penalise(objective, network, parameters, gradient);
}
