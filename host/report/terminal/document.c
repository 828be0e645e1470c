// Puts the parts of the text in order.
#include "host/report/assumptions.h"
#include "host/report/controls.h"
#include "host/report/learning_words.h"
#include "host/report/notes.h"
#include "host/report/terminal/terminal.h"

enum { MOST_NOTES = 20 };

static void write_title(const pb_page *page, const pb_outcome_report *report) {
  const pb_options *options = &page->result->options;
  const pb_outcome *outcome = &report->outcome;
  pb_arena *arena = page->arena;
  const char *lead = options->instrument
                         ? "Effect on"
                         : PB_PHRASE(arena, "%s of", pb_phrase_mean(outcome->family, true));
  const char *title = PB_PHRASE(arena, "%s %s", lead, pb_outcome_words(page, outcome));
  if (outcome->family == PB_COUNTS) {
    title = options->person_time
                ? PB_PHRASE(arena, "%s per unit of %s", title, options->person_time)
                : PB_PHRASE(arena, "%s per row", title);
  }
  if (report->time)
    title = PB_PHRASE(arena, "%s by %s = %.10g", title, report->time, options->horizon);
  if (report->competing)
    title = PB_PHRASE(arena, "%s, with %s competing", title, report->competing);
  if (report->subgroup) {
    title = PB_PHRASE(arena, "%s, where %s = %s", title, options->by, report->subgroup);
  }
  if (report->clusters > 0) {
    title = PB_PHRASE(arena, "%s (%s)", title, pb_phrase_noun(arena, report->clusters, "cluster"));
  }
  fputc('\n', page->out);
  PB_PARAGRAPH(page, "", "%s", title);
}

// Writes the `count` runs of differences from `first` on, and returns where the next starts.
static int64_t write_differences(const pb_page *page, const pb_outcome *outcome, int64_t first,
                                 int64_t count) {
  const pb_result *result = page->result;
  for (int64_t i = 0; i < count && first < result->difference_count; i++) {
    const pb_effect_run run =
        pb_effect_run_at(result->differences + first, result->difference_count - first);
    fputc('\n', page->out);
    PB_PARAGRAPH(page, "", "Effect on %s where %s = %s, compared with the effect where it is %s",
                 pb_outcome_words(page, outcome), result->options.by, run.first->subgroup,
                 run.first->versus);
    pb_write_effects(page, run, outcome->family);
    first += run.count;
  }
  return first;
}

static void write_outcomes(const pb_page *page) {
  const pb_result *result = page->result;
  const int64_t groups = pb_result_subgroup_count(result);
  int64_t effect = 0;
  int64_t difference = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    const pb_effect_run run =
        pb_effect_run_at(result->effects + effect, result->effect_count - effect);
    effect += run.count;
    write_title(page, report);
    pb_write_effects(page, run, report->outcome.family);
    pb_write_verdict(page, report);
    pb_write_appraisal(page, report);
    pb_write_first_stages(page, report);
    pb_write_arms(page, report);
    if ((k + 1) % groups == 0) {
      difference = write_differences(page, &report->outcome, difference, groups - 1);
    }
  }
}

static void write_designs(const pb_page *page) {
  const pb_result *result = page->result;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    if (report->subgroup) {
      fputc('\n', page->out);
      PB_PARAGRAPH(page, "", "Where %s = %s", result->options.by, report->subgroup);
    }
    pb_write_verdict(page, report);
    pb_write_balance(page, &result->diagnoses[report->diagnosis]);
    pb_write_arms(page, report);
  }
}

static void write_notes(const pb_page *page) {
  int64_t total = 0;
  for (const pb_note *note = pb_result_notes(page->result, page->arena); note; note = note->next) {
    if (total == 0) fputs("\nNotes\n", page->out);
    if (total++ < MOST_NOTES) PB_PARAGRAPH(page, "  - ", "%s", note->text);
  }
  if (total > MOST_NOTES) {
    PB_PARAGRAPH(page, "  - ", "--json gives %s more.", pb_page_count(page, total - MOST_NOTES));
  }
}

static void write_assumptions(const pb_page *page) {
  fprintf(page->out, "\n%s\n", pb_assumptions_lead(page->result));
  const pb_assumptions assumptions = pb_result_assumptions(page->result);
  for (int i = 0; i < assumptions.count; i++)
    PB_PARAGRAPH(page, "  - ", "%s", assumptions.texts[i]);
}

static void write_page(const pb_page *page) {
  pb_write_heading(page);
  if (page->result->options.is_blind) {
    write_designs(page);
  } else {
    write_outcomes(page);
    pb_write_simultaneous_limits(page);
    pb_write_controls(page);
  }
  pb_write_individuals(page);
  write_notes(page);
  write_assumptions(page);
}

pb_status pb_result_text(const pb_result *result, char **text, pb_error *error) {
  return pb_render(result, false, write_page, text, error);
}
