#include "host/report/controls.h"

enum { DECIMALS = 3 };

// ---- The verdict ----

static bool is_on_main_scale(const pb_result *result, const pb_systematic_error *fit) {
  return !fit->is_log ||
         pb_scale_named(fit->scale) == (result->options.time ? PB_HAZARD_RATIO : PB_RATIO);
}

static double size_of(const pb_systematic_error *fit) {
  return fit->model ? pb_expected_absolute_bias(fit->model) : INFINITY;
}

pb_check pb_check_systematic_error(const pb_result *result, const pb_systematic_error *fit) {
  if (fit->outcomes == 0 || !is_on_main_scale(result, fit) ||
      !pb_same_text(fit->estimator, pb_lead_estimator(result))) {
    return PB_UNCHECKED;
  }
  return size_of(fit) <= result->options.max_systematic_error ? PB_PASSED : PB_FAILED;
}

const pb_systematic_error *pb_worst_systematic_error(const pb_result *result,
                                                     const pb_outcome_report *report) {
  const pb_systematic_error *worst = NULL;
  for (int64_t i = 0; i < result->systematic_error_count; i++) {
    const pb_systematic_error *fit = &result->systematic_errors[i];
    if (pb_check_systematic_error(result, fit) == PB_UNCHECKED) continue;
    if (report && (!pb_same_text(fit->subgroup, report->subgroup) ||
                   fit->is_log == (report->outcome.family == PB_GAUSSIAN))) {
      continue;
    }
    if (!worst || size_of(fit) > size_of(worst)) worst = fit;
  }
  return worst;
}

// ---- Words ----

const char *pb_bias_scale_words(const pb_page *page, const pb_systematic_error *fit) {
  if (!fit->is_log) return "difference in SDs";
  if (pb_scale_named(fit->scale) == PB_RATIO)
    return PB_PHRASE(page->arena, "%s ratio", pb_phrase_mean(fit->family, false));
  return PB_PHRASE(page->arena, "%.*s ratio", (int)strcspn(fit->scale, "-"), fit->scale);
}

const char *pb_bias_place_words(const pb_page *page, const pb_systematic_error *fit) {
  const pb_result *result = page->result;
  const char *clauses[] = {
      PB_CLAUSE(page, fit->subgroup, "%s = %s", result->options.by, fit->subgroup),
      PB_CLAUSE(page, result->arm_count > 2, "%s against %s", fit->treated,
                result->arm_levels[PB_CONTROL])};
  return pb_join_clauses(page, clauses, 2, ", ");
}

const char *pb_controls_words(const pb_page *page, const pb_systematic_error *fit) {
  if (!fit) return NULL;
  const char *place = pb_bias_place_words(page, fit);
  const char *subject = PB_PHRASE(page->arena, "%s's %s%s%s", fit->estimator,
                                  fit->is_log ? "log " : "", pb_bias_scale_words(page, fit),
                                  pb_or_empty(PB_CLAUSE(page, place, " (%.200s)", place)));
  if (!fit->model) {
    return PB_PHRASE(page->arena,
                     "FAILS: %s cannot be calibrated, since that takes %d usable negative "
                     "controls of its kind, and it has %s",
                     subject, PB_FEWEST_CONTROLS, pb_page_count(page, fit->used));
  }
  const bool passes = pb_check_systematic_error(page->result, fit) == PB_PASSED;
  return PB_PHRASE(page->arena,
                   "%s: by %s negative controls, the expected absolute systematic error of %s is "
                   "%s, and the limit is %g",
                   passes ? "passes" : "FAILS", pb_page_count(page, fit->used), subject,
                   pb_page_number(page, size_of(fit), DECIMALS),
                   page->result->options.max_systematic_error);
}

const char *pb_calibrated_limit_words(const pb_page *page, const pb_effect *effect, int decimals) {
  return pb_limit_words(page, effect, effect->lower_calibrated, effect->upper_calibrated, decimals);
}

// ---- The table of fits ----

enum { ESTIMATOR = PB_BIAS_PLACE + 1, SCALE, USED, MEAN, DEVIATION, SIZE, MISSES, STILL_MISSES };

const char *const pb_bias_headings[PB_BIAS_COLUMNS] = {
    [USED] = "controls",    [MEAN] = "mean",     [DEVIATION] = "sd",
    [SIZE] = "mean |bias|", [MISSES] = "missed", [STILL_MISSES] = "calibrated"};

void pb_fill_bias_row(const pb_page *page, const pb_systematic_error *fit, const char **row) {
  const pb_bias_model *model = fit->model;
  row[PB_BIAS_PLACE] = pb_bias_place_words(page, fit);
  row[ESTIMATOR] = fit->estimator;
  row[SCALE] = pb_bias_scale_words(page, fit);
  row[USED] = pb_page_count(page, fit->used);
  row[MEAN] = pb_page_number(page, model ? model->mean : NAN, DECIMALS);
  row[DEVIATION] = pb_page_number(page, model ? model->deviation : NAN, DECIMALS);
  row[SIZE] = pb_page_number(page, size_of(fit), DECIMALS);
  row[MISSES] = pb_page_count(page, fit->misses);
  row[STILL_MISSES] = model ? pb_page_count(page, fit->still_misses) : "-";
}

static const char *left_out_words(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_systematic_error *most = result->systematic_errors;
  for (int64_t i = 1; i < result->systematic_error_count; i++) {
    if (result->systematic_errors[i].left_out_count > most->left_out_count)
      most = &result->systematic_errors[i];
  }
  pb_list names = {0};
  for (int64_t i = 0; i < most->left_out_count; i++)
    pb_list_add(&names, most->left_out[i], page->arena);
  const int64_t least = result->options.min_cell;
  return PB_CLAUSE(
      page, names.count > 0,
      "A fit leaves out the controls that have no finite interval%s. The one with the fewest "
      "lacks %s.",
      pb_or_empty(PB_CLAUSE(page, least > 1, ", or a count under %s (--min-cell)",
                            pb_page_count(page, least))),
      pb_list_text(&names, page->arena));
}

const char *pb_bias_legend(const pb_page *page) {
  bool has_ratios = false;
  for (int64_t i = 0; i < page->result->systematic_error_count; i++)
    has_ratios |= page->result->systematic_errors[i].is_log;
  const char *sentences[] = {
      PB_CLAUSE(page, has_ratios,
                "A ratio's bias is on the log scale. Differences of risks, rates or times are not "
                "calibrated."),
      "The last two columns count the controls that seem to have an effect: by their plain "
      "intervals, and when calibrated by the others.",
      left_out_words(page)};
  return pb_join_clauses(page, sentences, 3, " ");
}
