// Shares out the memory cap before a job starts.
#ifndef PB_EFFECT_BUDGET_H
#define PB_EFFECT_BUDGET_H

#include "host/cohort/cohort.h"

// Larger waves are no faster.
enum { PB_MOST_WAVE_REPLICATES = 2048 };

// Uses fewer threads if that makes the job fit, and refuses it if nothing does.
pb_status pb_plan_budget(const pb_design *design, const pb_options *options, int64_t cap,
                         pb_budget *budget, pb_error *error);

// What one replicate holds during a wave, beyond its rare rows' weights.
int64_t pb_replicate_bytes(const pb_design *design);

// What the exact fits of one outcome hold.
int64_t pb_case_bytes(const pb_design *design);

#endif
