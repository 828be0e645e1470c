// Each covariate's moments by arm, before and after weighting, and the arms' differences.
#ifndef PB_DIAGNOSTICS_BALANCE_H
#define PB_DIAGNOSTICS_BALANCE_H

#include "host/diagnostics/profile.h"

// Of one arm's rows. The squares are those of single copies' weights.
typedef struct pb_arm_mass {
  double rows;
  double weight[PB_WEIGHTINGS];
  double squares[PB_WEIGHTINGS];
} pb_arm_mass;

// How many sums one arm has. They begin with its pb_arm_mass, and merge by adding.
int64_t pb_balance_size(const pb_design *design);

static inline pb_arm_mass pb_balance_mass(const pb_design *design, const double *sums, int arm) {
  pb_arm_mass mass;
  memcpy(&mass, sums + arm * pb_balance_size(design), sizeof mass);
  return mass;
}

static inline double pb_effective_size(pb_arm_mass mass, int weighting) {
  return pb_effective_rows((pb_weight_sums){mass.weight[weighting], mass.squares[weighting]});
}

// Adds a sheet to its arm's sums.
void pb_balance_add(const pb_columns *columns, const pb_profile *profiles, const pb_sheet *sheet,
                    double *sums);

// From sums[arms][pb_balance_size], fills the states, the summaries and each comparison's balance.
void pb_balance_finish(const pb_design *design, const pb_profile *profiles, const double *sums,
                       pb_estimand estimand, bool has_weights, pb_diagnosis *diagnosis);

#endif
