// From the table to the rows analysed: what was lost at each step, and which cells were missing.
#include "host/report/html/html.h"

enum { MOST_COLUMNS = 30 };

static int arm_columns(const pb_result *result) {
  return result->arm_count > 1 ? result->arm_count : 0;
}

static void open_table(const pb_page *page, const char *first) {
  pb_markup(page, "</caption><thead><tr><th>%s</th><th>All</th>", first);
  for (int k = 0; k < arm_columns(page->result); k++)
    pb_markup(page, "<th>%s</th>", pb_arm_words(page, pb_arm_in_place(page->result, k)));
  pb_markup(page, "</tr></thead><tbody>\n");
}

// ---- The steps ----

// `by_arm` may be NULL.
static void write_step(const pb_page *page, bool is_loss, const char *name, int64_t all,
                       const int64_t *by_arm) {
  if (is_loss && all == 0) return;
  pb_markup(page, "<tr class=\"%s\"><th class=\"%s\">%s</th><td>%s</td>", is_loss ? "" : "strong",
            is_loss ? "inner" : "", name, pb_page_count(page, all));
  for (int k = 0; k < arm_columns(page->result); k++)
    pb_markup(page, "<td>%s</td>",
              by_arm ? pb_page_count(page, by_arm[pb_arm_in_place(page->result, k)]) : "");
  pb_markup(page, "</tr>\n");
}

static void write_outcome_steps(const pb_page *page, int64_t outcome, const char *name) {
  const pb_result *result = page->result;
  const pb_flow all = pb_result_flow(result, outcome, PB_EVERY_ARM);
  int64_t trimmed[PB_MOST_ARMS] = {0};
  int64_t censored[PB_MOST_ARMS] = {0};
  int64_t analysed[PB_MOST_ARMS] = {0};
  for (int arm = 0; arm < result->arm_count; arm++) {
    const pb_flow own = pb_result_flow(result, outcome, arm);
    trimmed[arm] = own.trimmed;
    censored[arm] = own.censored;
    analysed[arm] = own.analysed;
  }
  if (name) {
    const bool is_hidden = pb_min(pb_min(result->rows_used, all.analysed),
                                  pb_min(all.trimmed, all.censored)) == PB_HIDDEN;
    write_step(
        page, true, PB_PHRASE(page->arena, "Without %s", name),
        is_hidden ? PB_HIDDEN : result->rows_used - all.analysed - all.trimmed - all.censored,
        NULL);
  }
  write_step(page, true, "Trimmed for an extreme score", all.trimmed, trimmed);
  write_step(page, true, "No outcome, and made up for by weights", all.censored, censored);
  write_step(page, false, name ? PB_PHRASE(page->arena, "Analysed for %s", name) : "Analysed",
             all.analysed, analysed);
}

static void write_steps(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_attrition *lost = &result->attrition;
  const int64_t groups = pb_result_subgroup_count(result);
  const int64_t outcomes = result->outcome_count / groups;
  const bool several = outcomes > 1 || result->systematic_error_count > 0 || result->wholes;
  pb_markup(page, "<figure><table><caption><b>Rows excluded at each step.</b>");
  if (result->options.frequency)
    pb_markup(page, " From the rows used on, a row counts as its %s.", result->options.frequency);
  open_table(page, "Step");
  write_step(page, false, "Read", result->rows_read, lost->by_arm);
  write_step(page, true, "Weight, frequency or time of 0", lost->weightless, NULL);
  write_step(page, true, "Missing the treatment, a covariate or another role", lost->incomplete,
             NULL);
  write_step(page, true, several ? "Missing every outcome" : "Missing the outcome",
             lost->unanswered, NULL);
  if (several || result->options.frequency)
    write_step(page, false, "Used", result->rows_used, NULL);
  for (int64_t k = 0; k < outcomes; k++)
    write_outcome_steps(page, k, several ? result->outcomes[k * groups].outcome.name : NULL);
  pb_markup(page, "</tbody></table></figure>\n");
}

// ---- Missing cells ----

static void write_missing(const pb_page *page) {
  const pb_result *result = page->result;
  if (result->missing_count == 0) {
    pb_markup(page, "<p>No cell is missing in the columns used.</p>\n");
    return;
  }
  pb_markup(page, "<figure><table><caption><b>Missing values, among the rows read.</b> %s",
            result->missing_count > MOST_COLUMNS
                ? PB_PHRASE(page->arena, "These columns lack the most, of %s that lack any.",
                            pb_page_count(page, result->missing_count))
                : "The other columns used are complete.");
  open_table(page, "Column");
  for (int64_t j = 0; j < pb_min(result->missing_count, MOST_COLUMNS); j++) {
    const pb_missing_count *column = &result->missing[j];
    pb_markup(page, "<tr><th>%s%s</th><td>%s</td>", column->column,
              column->has_indicator ? " (kept, with an indicator)" : "",
              pb_count_and_share(page, column->rows, result->rows_read));
    for (int k = 0; k < arm_columns(result); k++) {
      const int arm = pb_arm_in_place(result, k);
      pb_markup(page, "<td>%s</td>",
                pb_count_and_share(page, column->by_arm[arm], result->attrition.by_arm[arm]));
    }
    pb_markup(page, "</tr>\n");
  }
  pb_markup(page, "</tbody></table></figure>\n");
}

// ---- Events ----

static void write_events(const pb_page *page) {
  const pb_result *result = page->result;
  const char *rows =
      result->options.time ? "the rows analysed, up to the horizon" : "the rows analysed";
  bool is_open = false;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    if (report->outcome.family == PB_GAUSSIAN || result->arm_count == 1) continue;
    if (!is_open) {
      pb_markup(page,
                "<figure><table><caption><b>Events in "
                "%s.</b></caption><thead><tr><th>Outcome</th>",
                result->options.person_time ? "person-time" : rows);
      for (int place = 0; place < result->arm_count; place++)
        pb_markup(page, "<th>%s</th>", pb_arm_words(page, pb_arm_in_place(result, place)));
      pb_markup(page, "</tr></thead><tbody>\n");
    }
    is_open = true;
    const char *name = pb_report_words(page, report);
    pb_markup(page, "<tr><th>%s</th>", name ? name : report->outcome.name);
    for (int place = 0; place < result->arm_count; place++) {
      const pb_arm_report *arm = &report->arms[pb_arm_in_place(result, place)];
      pb_markup(page, "<td>%s in %s</td>", pb_page_count(page, arm->events),
                result->options.person_time && arm->rows != PB_HIDDEN
                    ? pb_page_number(page, arm->person_time, pb_decimals_for(arm->person_time))
                    : pb_page_count(page, arm->rows));
    }
    pb_markup(page, "</tr>\n");
  }
  if (is_open) pb_markup(page, "</tbody></table></figure>\n");
}

void pb_html_rows(const pb_page *page) {
  write_steps(page);
  write_missing(page);
  write_events(page);
}
