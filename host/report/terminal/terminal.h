// The report as text for a terminal.
#ifndef PB_REPORT_TERMINAL_TERMINAL_H
#define PB_REPORT_TERMINAL_TERMINAL_H

#include "host/report/terminal/layout.h"
#include "host/report/words.h"

#define PB_PARAGRAPH(page, lead, ...) \
  pb_write_paragraph((page)->out, (page)->arena, lead, PB_PHRASE((page)->arena, __VA_ARGS__))

// Each as "[1] ...".
void pb_write_footnotes(const pb_page *page, const pb_footnotes *footnotes);

// The parts of the text, in its order.
void pb_write_heading(const pb_page *page);
void pb_write_effects(const pb_page *page, pb_effect_run run, pb_family family);
void pb_write_verdict(const pb_page *page, const pb_outcome_report *outcome);
void pb_write_appraisal(const pb_page *page, const pb_outcome_report *outcome);
void pb_write_balance(const pb_page *page, const pb_diagnosis *diagnosis);
void pb_write_arms(const pb_page *page, const pb_outcome_report *outcome);
void pb_write_first_stages(const pb_page *page, const pb_outcome_report *outcome);
void pb_write_simultaneous_limits(const pb_page *page);
void pb_write_controls(const pb_page *page);
void pb_write_individuals(const pb_page *page);

#endif
