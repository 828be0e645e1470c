// From the options to the studies that are run and the quantities that are reported.
#include "host/effect/events/events.h"
#include "kernels/base/status.h"

// What is studied for each outcome and subgroup. An instrument's estimator has two kinds: one for
// the outcome, and after it one for the treatment.
typedef struct kind {
  pb_model_role role;
  bool is_of_treatment;
  bool predicts;  // it has outcome models
  pb_estimator_list estimators;
} kind;

enum { MOST_KINDS = 4 };

static int list_kinds(const pb_options *options, kind *kinds) {
  kind plain = {PB_ROLE_OUTCOME, .predicts = false};
  for (pb_estimator each = 0; each < PB_2SLS; each++) {
    if (each == PB_IPWRA || !pb_options_choose(options, each)) continue;
    plain.estimators.of[plain.estimators.count++] = each;
    plain.predicts |= each == PB_GFORMULA || each == PB_AIPW || each == PB_AIPW_HT;
  }
  const kind others[] = {
      {PB_ROLE_WEIGHTED_OUTCOME, false, true, {1, {PB_IPWRA}}},
      {PB_ROLE_OUTCOME, false, true, {1, {PB_LATE}}},
      {PB_ROLE_UPTAKE, true, true, {1, {PB_LATE}}},
      {PB_ROLE_PARTIALLING, false, true, {1, {PB_2SLS}}},
      {PB_ROLE_PARTIALLING, true, true, {1, {PB_2SLS}}},
  };
  if (options->is_blind || options->time) {
    kinds[0] = (kind){PB_ROLE_OUTCOME, .predicts = false};
    return 1;
  }
  int count = 0;
  if (plain.estimators.count > 0) kinds[count++] = plain;
  for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
    if (pb_options_choose(options, others[i].estimators.of[0])) kinds[count++] = others[i];
  }
  return count;
}

// A blind design's one set of rows has this in place of an outcome.
static pb_outcome response_at(const pb_design *design, int64_t index) {
  return design->outcome_count > 0 ? design->outcomes[index] : (pb_outcome){.family = PB_GAUSSIAN};
}

static pb_job make_job(const pb_analysis *analysis, const kind *which, int64_t outcome, int group) {
  const pb_options *options = analysis->options;
  const pb_design *design = analysis->design;
  const int64_t response = which->is_of_treatment ? design->outcome_count : outcome;
  const bool is_linear = which->role == PB_ROLE_PARTIALLING;
  const pb_recipe recipe = {
      design->arm_count,
      is_linear ? PB_IDENTITY : options->link,
      options->estimand,
      is_linear || design->timelines ? PB_GAUSSIAN : response_at(design, response).family,
      response_at(design, response).is_censored,
      which->role == PB_ROLE_WEIGHTED_OUTCOME,
      options->trim,
      options->clip};
  const bool keeps_all = options->is_blind || options->missing_outcome == PB_OUTCOME_WEIGHT;
  const int64_t mask = options->shared_propensity ? PB_SHARED_ROWS : outcome;
  return (pb_job){recipe, group, options->is_blind || options->time ? PB_NO_OUTCOME : response,
                  keeps_all ? PB_NO_OUTCOME : mask, .lane = PB_FULL_SAMPLE};
}

static void choose_models(const pb_options *options, const kind *which, pb_study *study) {
  const pb_recipe *recipe = &study->job.recipe;
  const bool is_linear = recipe->link == PB_IDENTITY;
  for (int stage = 0; stage < PB_STAGES; stage++)
    study->fitted.at[stage] =
        pb_has_stage(recipe, stage) && !(stage <= PB_SCORE_STAGE && options->propensity);
  study->fitted.at[PB_OUTCOME_STAGE] = which->predicts;
  if (pb_is_learned(options)) study->fitted = (pb_models){0};  // their predictors are given
  study->fitted.is_pooled = is_linear || options->outcome_model == PB_POOLED;
  study->refitted = study->fitted;
  study->refitted.at[PB_SCORE_STAGE] &= is_linear || pb_options_need_propensity(options);
}

static int scale_count(const pb_recipe *recipe, pb_estimator estimator) {
  if (recipe->family == PB_GAUSSIAN || estimator == PB_LATE) return 1;
  return recipe->family == PB_COUNTS ? PB_RATIO + 1 : PB_ODDS_RATIO + 1;
}

static int64_t add_quantity(pb_analysis *analysis, pb_quantity quantity) {
  analysis->quantities[analysis->quantity_count] = quantity;
  return analysis->quantity_count++;
}

static void add_contrasts(pb_analysis *analysis, pb_study *study) {
  const pb_recipe *recipe = &study->job.recipe;
  const int arms = pb_shifts(recipe);
  study->first_contrast = analysis->quantity_count;
  for (int k = 0; k < study->estimators.count; k++) {
    const pb_estimator estimator = study->estimators.of[k];
    const int64_t control = study->first_mean + (int64_t)k * arms;
    for (int arm = arms > 1; arm < arms; arm++) {
      for (int scale = 0; scale < scale_count(recipe, estimator); scale++) {
        add_quantity(analysis,
                     (pb_quantity){PB_CONTRAST, control + arm, arms > 1 ? control : PB_NO_MEAN,
                                   scale, estimator, arm, .study = study - analysis->studies});
      }
    }
  }
  study->contrast_count = (int)(analysis->quantity_count - study->first_contrast);
}

static void add_study(pb_analysis *analysis, const kind *which, int64_t outcome, int group,
                      int64_t place, int64_t leader) {
  const pb_design *design = analysis->design;
  pb_study *study = analysis->grid[place] = &analysis->studies[analysis->study_count++];
  *study = (pb_study){outcome,
                      place,
                      leader,
                      which->role,
                      make_job(analysis, which, outcome, group),
                      .estimators = which->estimators,
                      .first_mean = analysis->mean_count};
  choose_models(analysis->options, which, study);
  const pb_recipe *recipe = &study->job.recipe;
  study->unit = 1 / (recipe->link == PB_IDENTITY ? design->instrument_unit : design->time_unit);
  study->mean_count = which->estimators.count * pb_shifts(recipe);
  analysis->mean_count += study->mean_count;
  add_contrasts(analysis, study);
}

// With event times, only the first outcome of each set of rows has studies.
static bool has_studies(const pb_design *design, int64_t outcome) {
  return !design->timelines || design->outcomes[outcome].row_group == outcome;
}

static int64_t grid_line(const pb_design *design, int64_t outcome) {
  int64_t line = outcome;
  for (int64_t k = 0; design->timelines && k < outcome; k++) line -= !has_studies(design, k);
  return line;
}

// Those that share the treatment's models: one subgroup, the same rows, and one link.
static void add_sharers(pb_analysis *analysis, const kind *kinds, int group, int64_t row_group,
                        bool is_linear) {
  const pb_design *design = analysis->design;
  const int64_t leader = analysis->study_count;
  for (int64_t outcome = row_group; outcome < pb_row_set_count(design); outcome++) {
    for (int k = 0; response_at(design, outcome).row_group == row_group && k < analysis->kinds;
         k++) {
      if ((kinds[k].role == PB_ROLE_PARTIALLING) != is_linear || !has_studies(design, outcome))
        continue;
      add_study(analysis, &kinds[k], outcome, group,
                (grid_line(design, outcome) * design->group_count + group) * analysis->kinds + k,
                leader);
    }
  }
}

// The gap between an instrument's two effects comes just before their quotient. Its variance gives
// their covariance.
static int64_t add_quotient(pb_analysis *analysis, int64_t on_outcome, int64_t on_treatment) {
  pb_quantity quantity = analysis->quantities[on_outcome];
  quantity.left = on_outcome;
  quantity.right = on_treatment;
  quantity.kind = PB_GAP;
  add_quantity(analysis, quantity);
  quantity.kind = PB_QUOTIENT;
  return add_quantity(analysis, quantity);
}

// `studies` are those of one outcome and subgroup.
static void report_estimator(pb_analysis *analysis, pb_study *const *studies,
                             pb_estimator estimator) {
  for (int k = 0; k < analysis->kinds; k++) {
    for (int64_t i = 0;
         studies[k]->job.response == studies[k]->outcome && i < studies[k]->contrast_count; i++) {
      const int64_t contrast = studies[k]->first_contrast + i;
      if (analysis->quantities[contrast].estimator != estimator) continue;
      analysis->reported[analysis->reported_count++] =
          analysis->design->instrument
              ? add_quotient(analysis, contrast, studies[k + 1]->first_contrast)
              : contrast;
    }
  }
}

static void report_differences(pb_analysis *analysis) {
  const int64_t effects = analysis->reported_count;
  int64_t first = 0;  // of the outcome's effects
  int64_t width = 1;  // how many its first subgroup has
  for (int64_t i = 0; i < effects; i++) {
    pb_quantity gap = analysis->quantities[analysis->reported[i]];
    const pb_study *study = &analysis->studies[gap.study];
    if (study->job.group == 0) {
      const pb_study *before =
          &analysis->studies[analysis->quantities[analysis->reported[first]].study];
      if (before->outcome != study->outcome) first = i;
      width = i + 1 - first;
      continue;
    }
    gap.kind = PB_GAP;
    gap.left = analysis->reported[i];
    gap.right = analysis->reported[first + (i - first) % width];
    analysis->reported[analysis->reported_count++] = add_quantity(analysis, gap);
  }
  analysis->result->effect_count = effects;
  analysis->result->difference_count = analysis->reported_count - effects;
}

pb_status pb_plan_studies(pb_analysis *analysis, pb_error *error) {
  const pb_options *options = analysis->options;
  const pb_design *design = analysis->design;
  kind kinds[MOST_KINDS];
  analysis->kinds = list_kinds(options, kinds);
  const int64_t reports = pb_row_set_count(design) * design->group_count;
  const int64_t most = 2 * reports * options->estimator_count * design->arm_count * PB_SCALES;
  analysis->studies =
      PB_NEW(&analysis->arena, pb_study,
             reports * (analysis->kinds + (design->timelines != NULL)) + design->group_count);
  analysis->grid = PB_NEW(&analysis->arena, pb_study *, reports * analysis->kinds);
  analysis->quantities = PB_NEW(&analysis->arena, pb_quantity, most);
  analysis->reported = PB_NEW(&analysis->arena, int64_t, most);
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);

  for (int group = 0; group < design->group_count; group++) {
    for (int64_t row_group = 0; row_group < pb_row_set_count(design); row_group++) {
      add_sharers(analysis, kinds, group, row_group, false);
      add_sharers(analysis, kinds, group, row_group, true);
    }
  }
  const int64_t means = design->timelines ? pb_plan_events(analysis) : analysis->mean_count;
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t group = 0; options->shared_propensity && group < design->group_count; group++)
    pb_add_rider(analysis, analysis->grid[group * analysis->kinds], PB_NO_OUTCOME);
  for (int64_t report = 0; report < reports; report++) {
    pb_study *const *studies = analysis->events ? &analysis->events->studies[report].rider
                                                : analysis->grid + report * analysis->kinds;
    for (int k = 0; k < options->estimator_count; k++)
      report_estimator(analysis, studies, options->estimators[k]);
  }
  report_differences(analysis);
  analysis->means = PB_NEW(&analysis->arena, double, means);
  for (int64_t i = analysis->mean_count; analysis->means && i < means; i++)
    analysis->means[i] = NAN;
  return analysis->means ? PB_OK : PB_OUT_OF_MEMORY(error);
}
