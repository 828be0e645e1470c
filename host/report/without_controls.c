#include "host/report/controls.h"
#include "host/result/learning.h"

typedef struct selection {
  const pb_result *whole;
  pb_result *kept;
  int64_t *diagnosis_places;  // [the whole's diagnoses]: from 1 among those kept, or 0
  pb_arena *arena;
} selection;

static void keep_diagnosis(const selection *self, pb_outcome_report *report) {
  pb_result *kept = self->kept;
  if (report->diagnosis >= self->whole->diagnosis_count) return;
  int64_t *place = &self->diagnosis_places[report->diagnosis];
  if (*place == 0) {
    pb_diagnosis *diagnosis = &kept->diagnoses[kept->diagnosis_count];
    *diagnosis = self->whole->diagnoses[report->diagnosis];
    diagnosis->report = report - kept->outcomes;
    *place = ++kept->diagnosis_count;
  }
  report->diagnosis = *place - 1;
}

static void keep_effects(const selection *self, pb_outcome_report *report, int64_t width) {
  const pb_result *whole = self->whole;
  pb_result *kept = self->kept;
  const int64_t shift = kept->effect_count - report->first_effect;
  for (int64_t i = report->first_effect; i < report->first_effect + report->effect_count; i++) {
    kept->effects[kept->effect_count++] = whole->effects[i];
    for (int64_t b = 0; b < whole->bootstrap.replicates; b++)
      kept->replicates[b * width + i + shift] = whole->replicates[b * whole->effect_count + i];
  }
  report->first_effect += shift;
  pb_appraisal *own = &report->appraisal;
  own->e_values = PB_COPY(self->arena, pb_e_value, own->e_values, own->e_value_count);
  own->disagreements =
      PB_COPY(self->arena, pb_disagreement, own->disagreements, own->disagreement_count);
  if (self->arena->failed) return;
  for (int i = 0; i < own->e_value_count; i++) own->e_values[i].effect += shift;
  for (int i = 0; i < own->disagreement_count; i++) {
    own->disagreements[i].effects[0] += shift;
    own->disagreements[i].effects[1] += shift;
  }
}

const pb_result *pb_without_controls(const pb_result *result, pb_arena *arena) {
  if (!result || result->systematic_error_count == 0) return result;
  int64_t width = 0;
  for (int64_t k = 0; k < result->outcome_count; k++)
    width += result->outcomes[k].outcome.is_control ? 0 : result->outcomes[k].effect_count;
  pb_result *kept = PB_COPY(arena, pb_result, result, 1);
  if (!kept) return NULL;
  kept->outcome_count = kept->effect_count = kept->difference_count = kept->diagnosis_count = 0;
  kept->outcomes = PB_NEW(arena, pb_outcome_report, result->outcome_count);
  kept->effects = PB_NEW(arena, pb_effect, width);
  kept->differences = PB_NEW(arena, pb_effect, result->difference_count);
  kept->diagnoses = PB_NEW(arena, pb_diagnosis, result->diagnosis_count);
  kept->replicates = PB_NEW(arena, double, width * result->bootstrap.replicates);
  if (result->learning) kept->learning = PB_NEW(arena, pb_learning, result->outcome_count);
  kept->dossiers = NULL;
  const selection self = {result, kept, PB_NEW(arena, int64_t, result->diagnosis_count), arena};
  const int64_t groups = pb_result_subgroup_count(result);
  const pb_effect *differences = result->differences;
  for (int64_t k = 0; !arena->failed && k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    const int64_t gaps = k % groups > 0 ? report->effect_count : 0;
    differences += gaps;
    if (report->outcome.is_control) continue;
    for (int64_t i = -gaps; i < 0; i++)
      kept->differences[kept->difference_count++] = differences[i];
    if (result->learning) kept->learning[kept->outcome_count] = result->learning[k];
    pb_outcome_report *copy = &kept->outcomes[kept->outcome_count++];
    *copy = *report;
    keep_diagnosis(&self, copy);
    keep_effects(&self, copy, width);
  }
  return arena->failed ? NULL : kept;
}
