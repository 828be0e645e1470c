// The table of learners.
#include "host/learn/learner.h"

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
