#include <math.h>

#include "host/learn/learner.h"

void pb_add_fact(pb_learned *model, const char *name, double value) {
  if (isfinite(value)) model->facts[model->fact_count++] = (pb_learned_fact){name, value};
}

const pb_learner *pb_learner_of(pb_learner_kind kind) {
  static const pb_learner *const learners[PB_CFR + 1] = {
      [PB_GLM] = NULL,
      [PB_FOREST] = &pb_forest_learner,
      [PB_BOOSTING] = &pb_boosting_learner,
      [PB_GP] = &pb_gp_learner,
      [PB_TARNET] = &pb_tarnet_learner,
      [PB_CFR] = &pb_cfr_learner,
  };
  return learners[kind];
}
