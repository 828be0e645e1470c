// The tables that describe one outcome's rows: its arms, and an instrument's first stage.
#include <math.h>

#include "host/report/terminal/terminal.h"

enum { ARM, ROWS, EVENTS, TIME, TRIMMED, CLIPPED, CENSORED, EFFECTIVE, PERCENTILES };
_Static_assert(PERCENTILES + PB_PERCENTILES < PB_GRID_COLUMNS, "the last column is for marks");

// A score is never shown as 0 or 1 unless it is.
static const char *score(const pb_page *page, double value) {
  if (value > 0 && value < 0.001) return PB_PHRASE(page->arena, "%.0e", value);
  return value > 0.999 && value < 1 ? ">0.999" : pb_page_number(page, value, 3);
}

static const char *rounded(const pb_page *page, double value) {
  return value >= 0 && value < 1e15 ? pb_page_count(page, llround(value))
                                    : pb_page_number(page, value, 0);
}

static const char *arm_name(const pb_page *page, int arm) {
  const pb_result *result = page->result;
  if (result->arm_count == 1) return "all";
  const char *level = pb_page_label(page, result->arm_levels[arm]);
  if (result->arm_count > 2) return level;
  if (!result->options.instrument) return arm == PB_TREATED ? "treated" : "control";
  return PB_PHRASE(page->arena, "%s = %s", pb_page_label(page, result->options.instrument), level);
}

// `rows` is [1 + arms].
static const char **row_of(const pb_page *page, pb_grid_row *rows, int arm) {
  const char **row = rows[1 + pb_arm_in_place(page->result, arm)];
  row[ARM] = arm_name(page, arm);
  return row;
}

static void fill_counts(const pb_page *page, pb_grid_row *rows, const pb_outcome_report *outcome) {
  static const char *const headings[PERCENTILES] = {
      [ROWS] = "rows",          [EVENTS] = "events",   [TIME] = "person-time",
      [TRIMMED] = "trimmed",    [CLIPPED] = "clipped", [CENSORED] = "censored",
      [EFFECTIVE] = "effective"};
  const pb_options *options = &page->result->options;
  for (int arm = 0; arm < page->result->arm_count; arm++) {
    const pb_arm_report *report = &outcome->arms[arm];
    const char **row = row_of(page, rows, arm);
    const double time = report->person_time;
    row[ROWS] = pb_page_count(page, report->rows);
    if (outcome->outcome.family != PB_GAUSSIAN) row[EVENTS] = pb_page_count(page, report->events);
    if (options->person_time) {
      row[TIME] =
          time < 100 ? pb_page_number(page, time, pb_decimals_for(time)) : rounded(page, time);
    }
    if (options->trim > 0) row[TRIMMED] = pb_page_count(page, report->rows_trimmed);
    if (options->clip > 0) row[CLIPPED] = pb_page_count(page, report->rows_clipped);
    if (options->missing_outcome == PB_OUTCOME_WEIGHT) {
      row[CENSORED] = pb_page_count(page, report->rows_censored);
    }
    if (outcome->has_scores) row[EFFECTIVE] = rounded(page, report->effective_rows);
  }
  for (int column = ROWS; column < PERCENTILES; column++) {
    if (rows[1][column]) rows[0][column] = headings[column];
  }
}

static void fill_scores(const pb_page *page, pb_grid_row *rows, const pb_outcome_report *outcome) {
  const char *title = page->result->arm_count > 2 ? "own arm's score: " : "propensity: ";
  for (int p = 0; p < PB_PERCENTILES; p++) {
    rows[0][PERCENTILES + p] =
        PB_PHRASE(page->arena, "%s%g%%", p == 0 ? title : "", pb_percentile_points[p]);
  }
  for (int arm = 0; arm < page->result->arm_count; arm++) {
    const char **row = row_of(page, rows, arm);
    for (int p = 0; p < PB_PERCENTILES; p++) {
      row[PERCENTILES + p] = score(page, outcome->arms[arm].score_percentiles[p]);
    }
  }
}

static void write_table(const pb_page *page, pb_grid_row *rows, int64_t count) {
  fputc('\n', page->out);
  pb_write_grid(page->out, rows, count, 1);
}

// The scores stand beside the counts where the page is wide enough, and else under them.
void pb_write_arms(const pb_page *page, const pb_outcome_report *outcome) {
  const int count = 1 + page->result->arm_count;
  pb_grid_row both[1 + PB_MOST_ARMS] = {0};
  fill_counts(page, both, outcome);
  if (outcome->has_scores) fill_scores(page, both, outcome);
  if (!outcome->has_scores || pb_grid_fits(both, count)) {
    write_table(page, both, count);
    return;
  }
  pb_grid_row counts[1 + PB_MOST_ARMS] = {0};
  pb_grid_row scores[1 + PB_MOST_ARMS] = {0};
  fill_counts(page, counts, outcome);
  fill_scores(page, scores, outcome);
  write_table(page, counts, count);
  write_table(page, scores, count);
}

void pb_write_first_stages(const pb_page *page, const pb_outcome_report *outcome) {
  enum { ESTIMATOR, ESTIMATE, SE, F, MEANING = PB_GRID_COLUMNS - 1 };
  if (outcome->first_stage_count == 0) return;
  pb_grid_row rows[3] = {{[ESTIMATE] = "first stage", [SE] = "se sandwich", [F] = "F"}};
  const int decimals = pb_decimals_for(outcome->first_stages[0].se);
  for (int i = 0; i < outcome->first_stage_count; i++) {
    const pb_first_stage *stage = &outcome->first_stages[i];
    const char **row = rows[1 + i];
    row[ESTIMATOR] = pb_estimator_names[stage->estimator];
    row[ESTIMATE] = pb_page_number(page, stage->estimate, decimals);
    row[SE] = pb_page_number(page, stage->se, decimals);
    row[F] = pb_page_number(page, stage->f, 1);
    row[MEANING] = stage->estimator == PB_LATE ? "(the share of compliers)"
                                               : "(the instrument's effect on the treatment)";
  }
  write_table(page, rows, 1 + outcome->first_stage_count);
}
