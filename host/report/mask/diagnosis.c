// A diagnosis's covariates and histograms.
#include "host/diagnostics/overlap.h"
#include "host/report/mask/mask.h"

typedef struct subject {
  const pb_mask *mask;
  int arms;
  const pb_diagnosis *whole;
  pb_diagnosis *shown;
  pb_outcome_report *report;  // masked
} subject;

// ---- Which covariates ----

static bool is_rare(const subject *self, int64_t j) {
  for (int arm = 0; arm < self->arms; arm++) {
    if (pb_is_small(self->mask, self->whole->summaries[j * self->arms + arm].rarest)) return true;
  }
  return false;
}

// Whether few of the rows that only one of two outcomes uses have this covariate, or lack it.
static bool differs_by_few(const subject *self, const pb_diagnosis *other, int64_t j) {
  const pb_outcome_report *report = &self->mask->shown->outcomes[other->report];
  for (int arm = 0; !other->states[j].is_hidden && arm < self->arms; arm++) {
    const int64_t at = j * self->arms + arm;
    const int64_t theirs = self->mask->whole->diagnoses[report->diagnosis].summaries[at].non_zeros;
    const int64_t gap = self->whole->summaries[at].non_zeros - theirs;
    const int64_t rows = self->report->arms[arm].rows - report->arms[arm].rows;
    if (pb_is_small(self->mask, gap) || pb_is_small(self->mask, rows - gap)) return true;
  }
  return false;
}

static bool must_hide(const subject *self, int64_t j) {
  if (pb_hides_sizes(self->report) || is_rare(self, j)) return true;
  const int64_t groups = self->mask->subgroups;
  for (const pb_diagnosis *other = self->mask->shown->diagnoses; other < self->shown; other++) {
    if (self->whole->states[j].is_flag && other->report % groups == self->whole->report % groups &&
        differs_by_few(self, other, j)) {
      return true;
    }
  }
  return false;
}

// An arm's size less a factor's levels that are shown is the sum of those that are hidden.
static bool gives_away_levels(const subject *self, int64_t first, int64_t end) {
  int64_t hidden = 0;
  int64_t sums[PB_MOST_ARMS] = {0};
  for (int64_t j = first; j < end; j++) {
    if (!self->shown->states[j].is_hidden) continue;
    hidden++;
    for (int arm = 0; arm < self->arms; arm++)
      sums[arm] += self->whole->summaries[j * self->arms + arm].non_zeros;
  }
  for (int arm = 0; arm < self->arms; arm++) {
    if (pb_is_small(self->mask, sums[arm])) return true;
  }
  return hidden == 1;
}

static void hide_more_levels(const subject *self, int64_t first, int64_t end) {
  while (gives_away_levels(self, first, end)) {
    int64_t smallest = PB_NO_COVARIATE;
    int64_t fewest = INT64_MAX;
    for (int64_t j = first; j < end; j++) {
      int64_t rows = 0;
      for (int arm = 0; arm < self->arms; arm++)
        rows += self->whole->summaries[j * self->arms + arm].non_zeros;
      if (self->shown->states[j].is_hidden || rows == 0 || rows >= fewest) continue;
      smallest = j;
      fewest = rows;
    }
    if (smallest == PB_NO_COVARIATE) return;
    self->shown->states[smallest].is_hidden = true;
  }
}

// A product's count, less its factors', is that of another cell. A mean among the rows that have a
// covariate is a fraction that tells how many do. Beside another outcome's, it tells the sum of the
// rows between them.
static void choose_covariates(const subject *self) {
  const pb_result *result = self->mask->whole;
  pb_covariate_state *states = self->shown->states;
  const bool is_first = self->whole->report < self->mask->subgroups;
  for (int64_t j = 0; j < result->covariate_count; j++) states[j].is_hidden = must_hide(self, j);
  for (int64_t j = 0; j < result->covariate_count; j++)
    hide_more_levels(self, j, j + result->covariates[j].level_count);
  for (int64_t j = 0; j < result->covariate_count; j++) {
    const pb_covariate *covariate = &result->covariates[j];
    states[j].is_blurred =
        covariate->is_derived || (!is_first && !states[j].is_flag) ||
        (covariate->gaps != PB_NO_COVARIATE && states[covariate->gaps].is_hidden);
  }
}

// ---- Their numbers ----

static double rounded(double value, double step) {
  return step > 0 ? round(value / step) * step : value;
}

// A blurred mean keeps the digits of a hundredth of its deviation, or so.
static void mask_summary(pb_covariate_state state, pb_arm_summary *summary) {
  summary->rarest = PB_HIDDEN;
  if (state.is_hidden || state.is_blurred || !state.is_flag) summary->non_zeros = PB_HIDDEN;
  if (!state.is_hidden && !state.is_blurred) return;
  for (int k = 0; k < PB_WEIGHTINGS; k++) {
    const bool goes = state.is_hidden || state.is_flag;
    const double step = pow(10, floor(log10(summary->deviation[k])) - 2);
    summary->mean[k] = goes ? NAN : rounded(summary->mean[k], step);
    summary->deviation[k] = goes ? NAN : rounded(summary->deviation[k], step);
  }
}

static void mask_balance(pb_covariate_state state, pb_balance *balance) {
  for (int k = 0; (state.is_hidden || state.is_blurred) && k < PB_WEIGHTINGS; k++) {
    balance->smd[k] = state.is_hidden ? NAN : round(100 * balance->smd[k]) / 100;
    balance->variance_ratio[k] =
        state.is_hidden || state.is_flag ? NAN : round(100 * balance->variance_ratio[k]) / 100;
  }
}

// ---- Scores ----

// The rows that are clipped, or have no counterpart, lie in the outermost bars.
static void mask_tail(const subject *self, const pb_histogram *histogram, int64_t *count) {
  int64_t from_ends[2] = {0};
  for (int k = 0; *count > 0 && k < histogram->count; k++) {
    from_ends[0] += histogram->bars[k].rows;
    from_ends[1] += histogram->bars[histogram->count - 1 - k].rows;
    if (pb_is_small(self->mask, from_ends[0] - *count) ||
        pb_is_small(self->mask, from_ends[1] - *count)) {
      *count = PB_HIDDEN;
    }
  }
}

static void mask_tails(const subject *self, int arm, const pb_histogram *histogram) {
  const pb_result *shown = self->mask->shown;
  mask_tail(self, histogram, &self->report->arms[arm].rows_clipped);
  mask_tail(self, histogram, &self->report->arms[arm].rows_without_counterpart);
  for (int64_t k = self->whole->report; k < shown->outcome_count; k += self->mask->subgroups) {
    if (shown->outcomes[k].diagnosis != self->report->diagnosis) continue;
    mask_tail(self, histogram, &shown->outcomes[k].arms[arm].rows_clipped);
    mask_tail(self, histogram, &shown->outcomes[k].arms[arm].rows_without_counterpart);
  }
}

static void mask_scores(const subject *self, int arm, pb_comparison *comparison) {
  const double equipoise = comparison->equipoise;
  const pb_arm_report *arms = self->report->arms;
  if (pb_hides_sizes(self->report)) *comparison = pb_blank_comparison(comparison->balance);
  if (comparison->histograms->count == 0) return;
  if (arms[PB_CONTROL].rows_censored == PB_HIDDEN || arms[arm].rows_censored == PB_HIDDEN) {
    // The bars hold those rows too.
    memset(comparison->histograms, 0, sizeof comparison->histograms);
    comparison->calibration = (pb_calibration){.error = NAN};
    comparison->prevalence = NAN;
    comparison->equipoise = floor(20 * equipoise) / 20;
  } else {
    pb_pool_bars(comparison, self->mask->shown->hidden_under);
    mask_tails(self, PB_CONTROL, &comparison->histograms[PB_CONTROL]);
    mask_tails(self, arm, &comparison->histograms[PB_TREATED]);
  }
  comparison->understates_equipoise = comparison->equipoise < equipoise - 1e-9;
}

// Whether a check passes is kept, and its figures follow what is shown.
static void mask_verdict(const subject *self) {
  pb_verdict *verdict = &self->shown->verdict;
  if (verdict->worst != PB_NO_COVARIATE) {
    pb_balance worst = {.smd = {verdict->smd}};
    mask_balance(self->shown->states[verdict->worst], &worst);
    verdict->smd = worst.smd[0];
  }
  verdict->equipoise = NAN;
  for (int k = 0; k < self->arms - 1; k++) {
    verdict->equipoise = fmin(verdict->equipoise, self->shown->comparisons[k].equipoise);
    verdict->understates_equipoise |= self->shown->comparisons[k].understates_equipoise;
  }
}

void pb_mask_diagnosis(const pb_mask *mask, int64_t index) {
  const int64_t count = mask->whole->covariate_count;
  const int arms = mask->whole->arm_count;
  pb_diagnosis *shown = &mask->shown->diagnoses[index];
  const subject self = {mask, arms, &mask->whole->diagnoses[index], shown,
                        pb_diagnosed(mask->shown, shown)};
  shown->states = PB_COPY(mask->arena, pb_covariate_state, shown->states, count);
  shown->summaries = PB_COPY(mask->arena, pb_arm_summary, shown->summaries, count * arms);
  shown->comparisons = PB_COPY(mask->arena, pb_comparison, shown->comparisons, arms - 1);
  if (mask->arena->failed) return;
  choose_covariates(&self);
  for (int64_t i = 0; i < count * arms; i++)
    mask_summary(shown->states[i / arms], &shown->summaries[i]);
  for (int arm = PB_TREATED; arm < arms; arm++) {
    pb_comparison *comparison = &shown->comparisons[arm - 1];
    comparison->balance = PB_COPY(mask->arena, pb_balance, comparison->balance, count);
    for (int64_t j = 0; comparison->balance && j < count; j++)
      mask_balance(shown->states[j], &comparison->balance[j]);
    mask_scores(&self, arm, comparison);
  }
  for (int arm = 0; pb_hides_sizes(self.report) && arm < arms; arm++)
    shown->weights[arm] = (pb_weight_spread){NAN, NAN, NAN};
  mask_verdict(&self);
}
