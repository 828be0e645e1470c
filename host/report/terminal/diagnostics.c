// The diagnostics for a terminal: the verdict under each estimate, and the tables of diagnose.
#include "host/diagnostics/verdict.h"
#include "host/report/controls.h"
#include "host/report/learning_words.h"
#include "host/report/terminal/terminal.h"

enum { MOST_TERMS = 40 };

void pb_write_verdict(const pb_page *page, const pb_outcome_report *outcome) {
  const pb_result *result = page->result;
  if (outcome->diagnosis >= result->diagnosis_count) return;
  const pb_diagnosis *diagnosis = &result->diagnoses[outcome->diagnosis];
  fputc('\n', page->out);
  PB_PARAGRAPH(page, "  Balance      ", "%s", pb_balance_words(page, diagnosis));
  PB_PARAGRAPH(page, "  Overlap      ", "%s", pb_overlap_words(page, diagnosis));
  const char *losses = pb_loss_words(page, outcome);
  if (losses) PB_PARAGRAPH(page, "  Held out     ", "%s", losses);
}

void pb_write_appraisal(const pb_page *page, const pb_outcome_report *outcome) {
  const pb_result *result = page->result;
  const char *bias = pb_controls_words(page, pb_worst_systematic_error(result, outcome));
  if (bias) PB_PARAGRAPH(page, "  Bias         ", "%s", bias);
  const char *agreement = pb_agreement_words(page, outcome);
  if (agreement) PB_PARAGRAPH(page, "  Estimators   ", "%s", agreement);
  const char *lead = "  Sensitivity  ";
  for (int arm = PB_TREATED; arm < result->arm_count; arm++) {
    const char *words = pb_sensitivity_words(page, outcome, arm);
    if (!words) continue;
    const char *level = PB_CLAUSE(page, result->arm_count > 2, "%s: ", result->arm_levels[arm]);
    PB_PARAGRAPH(page, lead, "%s%s", pb_or_empty(level), words);
    lead = "               ";
  }
}

// ---- Tables ----

enum { TERM, TREATED, CONTROL, SMD, GROUP = 3, RATIO = 1 + 2 * GROUP, MARK = PB_GRID_COLUMNS - 1 };

static void fill_term(const pb_page *page, const pb_diagnosis *diagnosis, int arm, int64_t j,
                      const char **row) {
  const pb_result *result = page->result;
  const pb_covariate_state state = diagnosis->states[j];
  const pb_balance *balance = &diagnosis->comparisons[arm - 1].balance[j];
  const pb_arm_summary *summaries = diagnosis->summaries + j * result->arm_count;
  const bool is_rare = summaries->mean[PB_BEFORE] < 0.01 && summaries[arm].mean[PB_BEFORE] < 0.01;
  const int decimals =
      state.is_flag ? 3 + 2 * is_rare : pb_decimals_for(summaries->deviation[PB_BEFORE]);
  row[TERM] = pb_page_term_label(page, pb_covariate_words(page, j));
  for (int k = 0; k < PB_WEIGHTINGS; k++) {
    row[TREATED + k * GROUP] = pb_page_number(page, summaries[arm].mean[k], decimals);
    row[CONTROL + k * GROUP] = pb_page_number(page, summaries[PB_CONTROL].mean[k], decimals);
    row[SMD + k * GROUP] = pb_smd_words(page, state, balance->smd[k]);
  }
  if (!state.is_flag) row[RATIO] = pb_page_number(page, balance->variance_ratio[PB_AFTER], 2);
  if (fabs(balance->smd[PB_AFTER]) > result->options.max_smd) row[MARK] = "<";
}

static void write_terms(const pb_page *page, const pb_diagnosis *diagnosis, int arm) {
  const int64_t count = page->result->covariate_count;
  const int64_t *order = pb_rank_covariates(page, &diagnosis->comparisons[arm - 1], PB_AFTER);
  if (!order || count == 0) return;
  pb_grid_row rows[2 + MOST_TERMS] = {
      {[TREATED] = "before:", [TREATED + GROUP] = "after:", [RATIO] = "variance"},
      {NULL, "treated", "control", "SMD", "treated", "control", "SMD", "ratio"}};
  const int64_t listed = pb_min(count, MOST_TERMS);
  for (int64_t i = 0; i < listed; i++)
    fill_term(page, diagnosis, arm, listed < count ? order[i] : i, rows[2 + i]);
  fputc('\n', page->out);
  pb_write_grid(page->out, rows, 2 + listed, 1);
  if (listed == count) return;
  PB_PARAGRAPH(page, "  ", "These are the least balanced of %s terms; --json gives them all.",
               pb_page_count(page, count));
}

static void write_comparison(const pb_page *page, const pb_comparison *comparison) {
  if (isnan(comparison->auc)) return;
  fputc('\n', page->out);
  PB_PARAGRAPH(page, "  Scores       ", "AUC %s; calibration error %s",
               pb_page_number(page, comparison->auc, 3),
               pb_page_number(page, comparison->calibration.error, 3));
  if (isnan(comparison->mmd[PB_AFTER])) return;
  PB_PARAGRAPH(page, "  Distance     ",
               "MMD %s before weighting and %s after; chance alone gives %s",
               pb_page_number(page, comparison->mmd[PB_BEFORE], 4),
               pb_page_number(page, comparison->mmd[PB_AFTER], 4),
               pb_page_number(page, comparison->mmd_by_chance[PB_AFTER], 4));
}

static void write_weights(const pb_page *page, const pb_diagnosis *diagnosis) {
  const int arms = page->result->arm_count;
  pb_grid_row rows[1 + PB_MOST_ARMS] = {
      {"weights", "effective size", "sd / mean", "share of the top 1%"}};
  for (int arm = 0; arm < arms; arm++) {
    const pb_weight_spread *spread = &diagnosis->weights[arm];
    const char **row = rows[1 + pb_arm_in_place(page->result, arm)];
    row[0] = pb_page_label(page, pb_arm_words(page, arm));
    row[1] = pb_page_number(page, spread->effective_rows, spread->effective_rows < 1e4 ? 2 : 0);
    row[2] = pb_page_number(page, spread->variation, 2);
    row[3] = pb_page_percent(page, spread->top_share);
  }
  fputc('\n', page->out);
  pb_write_grid(page->out, rows, 1 + arms, 1);
}

void pb_write_balance(const pb_page *page, const pb_diagnosis *diagnosis) {
  const int arms = page->result->arm_count;
  for (int arm = PB_TREATED; arm < arms; arm++) {
    if (arms > 2 || page->result->options.instrument) {
      fputc('\n', page->out);
      PB_PARAGRAPH(page, "  ", "Treated: %s. Control: %s.", pb_arm_words(page, arm),
                   pb_arm_words(page, PB_CONTROL));
    }
    write_terms(page, diagnosis, arm);
    write_comparison(page, &diagnosis->comparisons[arm - 1]);
  }
  write_weights(page, diagnosis);
}
