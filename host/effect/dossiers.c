// What the full sample says of each effect and difference.
#include "host/effect/analysis.h"
#include "kernels/base/status.h"

static pb_outcome_report *report_of(const pb_analysis *analysis, const pb_quantity *quantity) {
  return &analysis->result->outcomes[analysis->studies[quantity->study].place / analysis->kinds];
}

static void add_sides(const pb_analysis *analysis, const pb_quantity *quantity,
                      pb_evidence *evidence) {
  const pb_tally *tally = &analysis->studies[quantity->study].tally;
  const bool is_weighted = quantity->estimator != PB_CRUDE && quantity->estimator != PB_2SLS;
  for (int side = 0; side < pb_min(2, analysis->design->arm_count); side++) {
    const pb_arm_tally *arm = &tally->arms[side * pb_max(quantity->arm, 1)];
    // Only the rows whose status at the horizon is known are sure to tell of the risk there.
    const double rows = (double)(arm->report.rows - arm->unfinished);
    const double share = arm->unfinished > 0 ? rows / (double)arm->report.rows : 1;
    evidence->sides[evidence->side_count++] =
        (pb_side){rows, (double)arm->report.events, arm->report.person_time,
                  share * pb_effective_rows(is_weighted ? arm->inverse : arm->plain)};
  }
  evidence->clusters =
      evidence->clusters ? pb_min(evidence->clusters, tally->clusters) : tally->clusters;
}

// Keeps the weaker, if the dossier has one already.
static void add_instrument(const pb_analysis *analysis, const pb_quantity *quotient,
                           pb_dossier *self) {
  pb_instrument_evidence own;
  for (int k = 0; k < 2; k++) {
    const int64_t index = k ? quotient->right : quotient->left;
    own.effects[k] = pb_quantity_value(analysis->quantities, index, analysis->means);
    own.variances[k] = pow(analysis->quantities[index].error, 2);
  }
  own.covariance = (own.variances[0] + own.variances[1] - pow(quotient[-1].error, 2)) / 2;
  const pb_instrument_evidence *other = self->has_instrument ? &self->instrument : NULL;
  if (!other ||
      pow(own.effects[1], 2) * other->variances[1] < pow(other->effects[1], 2) * own.variances[1])
    self->instrument = own;
  self->has_instrument = true;
}

// How far `ipw` has moved from the contrast of the arms' plain means, or 0.
static double adjustment_of(const pb_analysis *analysis, int64_t index) {
  const pb_quantity *quantity = &analysis->quantities[index];
  if (quantity->kind != PB_CONTRAST || quantity->estimator != PB_IPW || analysis->events) return 0;
  const pb_study *study = &analysis->studies[quantity->study];
  const double means[] = {study->unit * study->tally.arms[quantity->arm].centre,
                          study->unit * study->tally.arms[PB_CONTROL].centre};
  const pb_quantity crude = {PB_CONTRAST, .left = 0, .right = 1, quantity->scale};
  const double adjustment = pb_quantity_value(analysis->quantities, index, analysis->means) -
                            pb_quantity_value(&crude, 0, means);
  return isfinite(adjustment) ? adjustment : 0;
}

static void compile_dossier(const pb_analysis *analysis, int64_t place, pb_dossier *self) {
  const pb_result *result = analysis->result;
  const pb_quantity *quantity = &analysis->quantities[analysis->reported[place]];
  const bool is_gap = place >= result->effect_count;
  self->evidence = (pb_evidence){
      .scale = quantity->scale,
      .acceleration = quantity->acceleration,
      .bias = isfinite(quantity->bias) ? quantity->bias : 0,
      // Times tell much even if every row has the event, as counts do.
      .family = pb_uses_times(quantity->scale) ? PB_COUNTS
                                               : report_of(analysis, quantity)->outcome.family,
  };
  if (analysis->options->interval == PB_INTERVAL_AUTO) {
    self->evidence.influential = quantity->influential;
    self->evidence.adjustment = adjustment_of(analysis, analysis->reported[place]);
  }
  for (int k = 0; k <= is_gap; k++) {
    const pb_quantity *part =
        is_gap ? &analysis->quantities[k ? quantity->right : quantity->left] : quantity;
    add_sides(analysis, part, &self->evidence);
    if (part->kind == PB_QUOTIENT) add_instrument(analysis, part, self);
  }
}

static pb_effect describe(const pb_analysis *analysis, int64_t index, const char *const *levels) {
  const pb_quantity *quantity = &analysis->quantities[index];
  const pb_outcome_report *report = report_of(analysis, quantity);
  const pb_outcome_report *versus =
      quantity->kind == PB_GAP ? report_of(analysis, &analysis->quantities[quantity->right]) : NULL;
  const bool has_means = quantity->kind == PB_CONTRAST;
  // A hazard ratio is shown with the risks, whose contrast is the first of its four.
  const pb_quantity *shown = quantity - (has_means && quantity->scale == PB_HAZARD_RATIO ? 3 : 0);
  const bool has_sandwich = !pb_is_penalised(analysis->options) ||
                            (quantity->estimator == PB_CRUDE && analysis->options->trim == 0);
  pb_effect effect = {
      .outcome = report->outcome.name,
      .estimator = pb_estimator_names[quantity->estimator],
      .estimand =
          analysis->design->instrument ? "late" : pb_estimand_names[analysis->options->estimand],
      .treated = levels[pb_max(quantity->arm, PB_TREATED)],
      .control = levels[PB_CONTROL],
      .scale = pb_scale_name(quantity->scale),
      .estimate = pb_on_own_scale(quantity->scale,
                                  pb_quantity_value(analysis->quantities, index, analysis->means)),
      .mean_treated = has_means ? analysis->means[shown->left] : NAN,
      .mean_control = has_means ? analysis->means[shown->right] : NAN,
      .se_sandwich = has_sandwich ? quantity->error : NAN,
      .subgroup = report->subgroup,
      .versus = versus ? versus->subgroup : NULL,
  };
  for (int arm = 0; arm < analysis->design->arm_count; arm++)
    effect.rows_used += report->arms[arm].rows + (versus ? versus->arms[arm].rows : 0);
  return effect;
}

pb_status pb_compile_dossiers(const pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  const char *treatment_levels[2] = {NULL, NULL};
  for (int k = 0; k < 2 && analysis->design->treatment_levels[k]; k++)
    treatment_levels[k] =
        pb_arena_print(&result->arena, "%s", analysis->design->treatment_levels[k]);
  result->dossiers = PB_NEW(&result->arena, pb_dossier, analysis->reported_count);
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t place = 0; place < analysis->reported_count; place++) {
    result->dossiers[place].effect =
        describe(analysis, analysis->reported[place],
                 analysis->design->instrument ? treatment_levels : result->arm_levels);
    pb_outcome_report *report =
        report_of(analysis, &analysis->quantities[analysis->reported[place]]);
    if (place < result->effect_count && report->effect_count++ == 0) report->first_effect = place;
    compile_dossier(analysis, place, &result->dossiers[place]);
  }
  return PB_OK;
}
