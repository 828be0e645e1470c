// What the reports say of penalised models.
#ifndef PB_REPORT_PENALTY_WORDS_H
#define PB_REPORT_PENALTY_WORDS_H

#include "host/report/page.h"

// Both are NULL without a penalty: a clause for the heading, and sentences for the methods.
const char *pb_penalty_clause(const pb_page *page);
const char *pb_penalty_sentences(const pb_page *page);

// Sentences for the notes, or NULL. `name` is the model's.
const char *pb_zeroed_note(const pb_model_report *model, const char *name, pb_arena *arena);
const char *pb_copy_note(const pb_model_report *model, pb_arena *arena);

#endif
