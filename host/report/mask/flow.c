// The rows lost on the way from the table to the arms. The table's rows, the rows used and the rows
// analysed are nested, so each difference between them is a count too.
#include "host/report/mask/mask.h"

static int64_t outcome_count(const pb_mask *mask) {
  return mask->whole->outcome_count / mask->subgroups;
}

// ---- The steps ----

// The rows of an outcome that its arms' sizes show.
static int64_t rows_shown(const pb_mask *mask, int64_t outcome) {
  int64_t rows = 0;
  for (int64_t k = outcome * mask->subgroups; k < (outcome + 1) * mask->subgroups; k++) {
    const pb_outcome_report *report = &mask->shown->outcomes[k];
    for (int arm = 0; !pb_hides_sizes(report) && arm < mask->whole->arm_count; arm++)
      rows += report->arms[arm].rows;
  }
  return rows;
}

// Whether any of an outcome's losses after the rows used is small or hidden.
static bool has_small_loss(const pb_mask *mask, int64_t outcome) {
  const pb_flow flow = pb_result_flow(mask->shown, outcome, PB_EVERY_ARM);
  if (flow.analysed == PB_HIDDEN) return true;
  for (int64_t k = outcome * mask->subgroups; k < (outcome + 1) * mask->subgroups; k++) {
    for (int arm = 0; arm < mask->whole->arm_count; arm++) {
      const pb_arm_report *report = &mask->whole->outcomes[k].arms[arm];
      if (pb_is_small(mask, report->rows_trimmed) || pb_is_small(mask, report->rows_censored))
        return true;
    }
  }
  return pb_is_small(mask, mask->whole->rows_used - flow.analysed - flow.censored - flow.trimmed);
}

static void hide_losses(const pb_mask *mask, int64_t outcome) {
  for (int64_t k = outcome * mask->subgroups; k < (outcome + 1) * mask->subgroups; k++) {
    for (int arm = 0; arm < mask->whole->arm_count; arm++) {
      pb_hide_count(&mask->shown->outcomes[k].arms[arm].rows_trimmed);
      pb_hide_count(&mask->shown->outcomes[k].arms[arm].rows_censored);
    }
  }
}

// The steps between two totals are shown together or not at all, and a total goes if it is close to
// the next. What is left tells only their sum.
void pb_mask_flow(const pb_mask *mask) {
  const pb_result *whole = mask->whole;
  pb_result *shown = mask->shown;
  bool hides_read = pb_is_small(mask, whole->rows_read);
  bool hides_used = pb_is_small(mask, whole->rows_read - whole->rows_used);
  for (int64_t k = 0; k < outcome_count(mask); k++) {
    const int64_t rows = rows_shown(mask, k);
    // A total less the other subgroups is the hidden one, which may be close to another outcome's.
    const bool is_partial = outcome_count(mask) > 1 && rows > 0 &&
                            pb_result_flow(shown, k, PB_EVERY_ARM).analysed == PB_HIDDEN;
    hides_read |= is_partial || pb_is_small(mask, whole->rows_read - rows);
    hides_used |= is_partial || pb_is_small(mask, whole->rows_used - rows);
  }
  if (whole->wholes) {
    int64_t rows = 0;
    for (int64_t i = 0; i < mask->subgroups * whole->arm_count; i++)
      rows += pb_max(0, shown->wholes[i / whole->arm_count].arms[i % whole->arm_count].rows);
    hides_read |= pb_is_small(mask, whole->rows_read - rows);
    hides_used |= pb_is_small(mask, whole->rows_used - rows);
  }
  for (int64_t k = 0; k < outcome_count(mask); k++) {
    if (hides_used || has_small_loss(mask, k)) hide_losses(mask, k);
  }
  int64_t *const steps[] = {&shown->attrition.weightless, &shown->attrition.incomplete,
                            &shown->attrition.unanswered};
  bool hides_steps = hides_read || hides_used;
  for (int k = 0; k < 3; k++) hides_steps |= pb_is_small(mask, *steps[k]);
  for (int k = 0; hides_steps && k < 3; k++) pb_hide_count(steps[k]);
  if (hides_read) shown->rows_read = PB_HIDDEN;
  if (hides_used) shown->rows_used = PB_HIDDEN;
}

// ---- Missing cells ----

// Whether `count` of the rows read, in one arm or all, is small or close to a loss that may hold
// it.
static bool is_telling(const pb_mask *mask, int arm, int64_t count) {
  const pb_result *whole = mask->whole;
  const pb_attrition *lost = &whole->attrition;
  const bool is_total = arm == PB_EVERY_ARM;
  const int64_t read = is_total ? whole->rows_read : lost->by_arm[arm];
  if (pb_is_small(mask, count) || pb_is_small(mask, read - count)) return true;
  const int64_t steps[] = {lost->weightless, lost->incomplete, lost->unanswered,
                           lost->incomplete + lost->unanswered, read - whole->rows_used};
  for (int k = 0; is_total && count > 0 && k < 5; k++) {
    if (pb_is_small(mask, steps[k] - count)) return true;
  }
  if (whole->wholes) {
    int64_t gone = read;
    for (int64_t i = 0; i < mask->subgroups * whole->arm_count; i++) {
      if (is_total || i % whole->arm_count == arm)
        gone -= whole->wholes[i / whole->arm_count].arms[i % whole->arm_count].rows;
    }
    if (pb_is_small(mask, gone - count)) return true;
  }
  for (int64_t k = 0; k < outcome_count(mask); k++) {
    const pb_flow flow = pb_result_flow(whole, k, arm);
    const int64_t gone = read - flow.analysed;
    if (pb_is_small(mask, gone - count) || pb_is_small(mask, gone - flow.trimmed - count) ||
        pb_is_small(mask, gone - flow.trimmed - flow.censored - count) ||
        pb_is_small(mask, flow.censored - count)) {
      return true;
    }
  }
  return false;
}

// `before` is the sum of the columns shown so far: with it, a loss tells how many rows lack both.
static bool is_telling_after(const pb_mask *mask, int arm, int64_t before, int64_t count) {
  return count > 0 && (is_telling(mask, arm, count) || is_telling(mask, arm, before + count));
}

static int64_t rows_without_arm(const pb_mask *mask, int64_t rows, const int64_t *by_arm) {
  for (int arm = 0; arm < mask->whole->arm_count; arm++) rows -= by_arm[arm];
  return rows;
}

static void hide_arms(const pb_mask *mask, int64_t *by_arm) {
  for (int arm = 0; arm < mask->whole->arm_count; arm++) by_arm[arm] = PB_HIDDEN;
}

static void mask_arms_read(const pb_mask *mask) {
  int64_t *by_arm = mask->shown->attrition.by_arm;
  const int64_t armless = rows_without_arm(mask, mask->whole->rows_read, by_arm);
  bool hides =
      mask->shown->rows_read == PB_HIDDEN || is_telling_after(mask, PB_EVERY_ARM, 0, armless);
  for (int arm = 0; arm < mask->whole->arm_count; arm++) hides |= is_telling(mask, arm, 0);
  for (int64_t k = 0; k < outcome_count(mask); k++) {
    const pb_flow flow = pb_result_flow(mask->shown, k, PB_EVERY_ARM);
    hides |= flow.trimmed == PB_HIDDEN || flow.censored == PB_HIDDEN || flow.analysed == PB_HIDDEN;
  }
  if (hides) hide_arms(mask, by_arm);
}

// An indicator's count among the rows analysed is a covariate's. Its count among the rows read is
// safe beside that only if the two are the same, and no factor's sum depends on hiding it.
static bool shows_indicators(const pb_mask *mask) {
  const pb_result *shown = mask->shown;
  if (shown->diagnosis_count != 1 || shown->rows_read != rows_shown(mask, 0)) return false;
  for (int64_t j = 0; j < shown->covariate_count; j++) {
    if (shown->covariates[j].factor && shown->diagnoses->states[j].is_hidden) return false;
  }
  return true;
}

void pb_mask_missing(const pb_mask *mask) {
  const int arms = mask->whole->arm_count;
  const bool indicators = shows_indicators(mask);
  mask_arms_read(mask);
  pb_missing_count sum = {0};
  for (int64_t j = 0; j < mask->shown->missing_count; j++) {
    pb_missing_count *column = &mask->shown->missing[j];
    const bool hides_all = (column->has_indicator && !indicators) ||
                           is_telling_after(mask, PB_EVERY_ARM, sum.rows, column->rows);
    bool hides_arms =
        hides_all || pb_is_small(mask, rows_without_arm(mask, column->rows, column->by_arm));
    for (int arm = 0; arm < arms; arm++)
      hides_arms |= is_telling_after(mask, arm, sum.by_arm[arm], column->by_arm[arm]);
    if (hides_all) column->rows = PB_HIDDEN;
    if (hides_arms) hide_arms(mask, column->by_arm);
    if (column->has_indicator) continue;
    sum.rows += hides_all ? 0 : column->rows;
    for (int arm = 0; !hides_arms && arm < arms; arm++) sum.by_arm[arm] += column->by_arm[arm];
  }
}
