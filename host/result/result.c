#include "host/result/result.h"

#include "host/text/characters.h"

pb_result *pb_result_new(void) {
  pb_arena arena = {0};
  pb_result *result = PB_NEW(&arena, pb_result, 1);
  if (result) result->arena = arena;
  return result;
}

void pb_result_free(pb_result *result) {
  if (result) pb_arena_free(&result->arena);
}

int64_t pb_result_effect_count(const pb_result *result) {
  return result->effect_count;
}

const pb_effect *pb_result_effect(const pb_result *result, int64_t index) {
  return index >= 0 && index < result->effect_count ? &result->effects[index] : NULL;
}

int64_t pb_result_difference_count(const pb_result *result) {
  return result->difference_count;
}

const pb_effect *pb_result_difference(const pb_result *result, int64_t index) {
  return index >= 0 && index < result->difference_count ? &result->differences[index] : NULL;
}

int64_t pb_result_subgroup_count(const pb_result *result) {
  int64_t count = 1;
  while (count < result->outcome_count &&
         !pb_same_text(result->outcomes[count].subgroup, result->outcomes[0].subgroup)) {
    count++;
  }
  return count;
}

static void add_count(int64_t *sum, int64_t count) {
  *sum = *sum == PB_HIDDEN || count == PB_HIDDEN ? PB_HIDDEN : *sum + count;
}

pb_flow pb_result_flow(const pb_result *result, int64_t outcome, int arm) {
  const int64_t groups = pb_result_subgroup_count(result);
  pb_flow flow = {0};
  for (int64_t k = outcome * groups; k < (outcome + 1) * groups; k++) {
    for (int each = 0; each < result->arm_count; each++) {
      if (arm != PB_EVERY_ARM && arm != each) continue;
      const pb_arm_report *report = &result->outcomes[k].arms[each];
      add_count(&flow.trimmed, report->rows_trimmed);
      add_count(&flow.censored, report->rows_censored);
      add_count(&flow.analysed, report->rows);
    }
  }
  return flow;
}

const double *pb_result_replicates(const pb_result *result, int64_t *count) {
  *count = result->bootstrap.replicates;
  return result->replicates;
}
