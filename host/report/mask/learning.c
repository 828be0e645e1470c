// The masked copy's held-out losses, and its summary of effects for individuals.
#include "host/result/learning.h"

#include "host/report/mask/mask.h"

// With no covariates, a loss is a function of the shares that are treated or have the event.
static void hide_losses(pb_model_losses *losses) {
  losses->loss = losses->baseline = NAN;
  losses->facts.count = 0;
}

static bool is_withheld(const pb_mask *mask, const pb_outcome_report *report) {
  return pb_hides_sizes(report) || (report->effect_count > 0 &&
                                    mask->shown->effects[report->first_effect].failed == PB_HIDDEN);
}

// If one quintile were hidden alone, the others and the average would give it away.
static bool has_small_side(const pb_mask *mask, const pb_variation *variation) {
  const bool has_events = mask->whole->outcomes->outcome.family == PB_BINOMIAL;
  for (int k = 0; k < 2 * PB_QUINTILES; k++) {
    const pb_side *side = &variation->quintiles[k / 2].sides[k % 2];
    if (pb_is_small(mask, llround(side->rows))) return true;
    if (has_events && (pb_is_small(mask, llround(side->events)) ||
                       pb_is_small(mask, llround(side->rows - side->events))))
      return true;
  }
  return false;
}

static void mask_individuals(const pb_mask *mask, pb_individuals *all) {
  const pb_result *shown = mask->shown;
  // The data's own rows can differ by a few from counts that are shown or hidden elsewhere.
  const bool is_own = !shown->options.predict || all->rows == mask->whole->rows_read;
  const bool hides_flow = shown->rows_read == PB_HIDDEN || shown->rows_used == PB_HIDDEN ||
                          pb_is_small(mask, all->predicted - mask->whole->rows_used);
  if (is_own || pb_is_small(mask, all->outside) || pb_is_small(mask, all->predicted - all->outside))
    pb_hide_count(&all->outside);
  if ((is_own && (hides_flow || shown->missing_count > 0)) || pb_is_small(mask, all->predicted) ||
      pb_is_small(mask, all->rows - all->predicted))
    pb_hide_count(&all->predicted);
  if (pb_is_small(mask, all->rows) || (is_own && shown->rows_read == PB_HIDDEN))
    pb_hide_count(&all->rows);

  pb_variation *variation = &all->variation;
  const bool hides_test = is_withheld(mask, shown->outcomes);
  if (hides_test) {
    *variation = (pb_variation){
        .slope = NAN, .se = NAN, .p = NAN, .reason = "it would give away a small count"};
  }
  // Their rows add up to those that were used.
  variation->is_hidden =
      hides_test || shown->rows_used == PB_HIDDEN || has_small_side(mask, variation);
}

void pb_mask_learning(const pb_mask *mask) {
  pb_result *shown = mask->shown;
  if (shown->learning)
    shown->learning = PB_COPY(mask->arena, pb_learning, shown->learning, shown->outcome_count);
  for (int64_t k = 0; shown->learning && k < shown->outcome_count; k++) {
    if (pb_hides_sizes(&shown->outcomes[k])) hide_losses(&shown->learning[k].score);
    if (is_withheld(mask, &shown->outcomes[k])) hide_losses(&shown->learning[k].outcome);
  }
  if (shown->individuals)
    shown->individuals = PB_COPY(mask->arena, pb_individuals, shown->individuals, 1);
  if (shown->individuals) mask_individuals(mask, shown->individuals);
}
