// Learners and effects for individuals, in the words that the text and the page share. Each is NULL
// where it does not apply.
#ifndef PB_REPORT_LEARNING_WORDS_H
#define PB_REPORT_LEARNING_WORDS_H

#include "host/report/words.h"
#include "host/result/learning.h"

// "boosted trees, cross-fitted in 5 folds"
const char *pb_learner_words(const pb_page *page);

// The held-out losses.
const char *pb_loss_words(const pb_page *page, const pb_outcome_report *report);

// How many rows were predicted, and where their intervals come from.
const char *pb_individuals_words(const pb_page *page);

// The test's answer.
const char *pb_variation_words(const pb_page *page);

// Of the quintiles' table.
int pb_quintile_decimals(const pb_variation *variation);
const char *pb_quintile_name(int quintile);

#endif
