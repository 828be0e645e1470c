// What must be true for a result's estimates to be causal effects.
#ifndef PB_REPORT_ASSUMPTIONS_H
#define PB_REPORT_ASSUMPTIONS_H

#include "host/result/result.h"

typedef struct pb_assumptions {
  int count;
  const char *texts[12];
} pb_assumptions;

pb_assumptions pb_result_assumptions(const pb_result *result);

// The words that lead into their list.
const char *pb_assumptions_lead(const pb_result *result);

#endif
