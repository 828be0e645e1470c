#include "host/report/result.h"

void pb_result_free(pb_result *result) {
  if (result) pb_arena_free(&result->arena);
}

int64_t pb_result_effect_count(const pb_result *result) {
  return result->effect_count;
}

const pb_effect *pb_result_effect(const pb_result *result, int64_t index) {
  return index >= 0 && index < result->effect_count ? &result->effects[index] : NULL;
}

const double *pb_result_replicates(const pb_result *result, int64_t *count) {
  *count = result->bootstrap.replicates;
  return result->replicates;
}
