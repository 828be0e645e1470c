// Negative controls in a report.
#ifndef PB_REPORT_CONTROLS_H
#define PB_REPORT_CONTROLS_H

#include "host/report/words.h"

// ---- without_controls.c ----

// What a person reads: a copy that lacks the controls' own outcomes, effects and diagnoses, and
// keeps their systematic errors. NULL when out of memory, or if `result` is.
const pb_result *pb_without_controls(const pb_result *result, pb_arena *arena);

// ---- controls.c ----

// PB_UNCHECKED unless the verdict rests on this fit: that of the lead estimator, on the main scale
// of some outcome. It fails also if there are too few controls to tell.
pb_check pb_check_systematic_error(const pb_result *result, const pb_systematic_error *fit);

// The fit that decides the verdict, in the subgroup of `report` and for its kind of outcome, or
// with NULL in the whole result. NULL if there is none.
const pb_systematic_error *pb_worst_systematic_error(const pb_result *result,
                                                     const pb_outcome_report *report);

// Starts with its answer, as in "passes: ...". NULL if `fit` is.
const char *pb_controls_words(const pb_page *page, const pb_systematic_error *fit);

// "risk ratio", or "difference in SDs".
const char *pb_bias_scale_words(const pb_page *page, const pb_systematic_error *fit);

// "sex = 1, B against A"; NULL with two arms and no subgroups.
const char *pb_bias_place_words(const pb_page *page, const pb_systematic_error *fit);

// A row of the table of fits, and its headings.
enum { PB_BIAS_PLACE = 0, PB_BIAS_LABELS = 3, PB_BIAS_COLUMNS = 9 };
extern const char *const pb_bias_headings[PB_BIAS_COLUMNS];
void pb_fill_bias_row(const pb_page *page, const pb_systematic_error *fit, const char **row);

// What that table's columns mean, and which controls it lacks.
const char *pb_bias_legend(const pb_page *page);

// The same limits as pb_limit_words, after calibration.
const char *pb_calibrated_limit_words(const pb_page *page, const pb_effect *effect, int decimals);

#endif
