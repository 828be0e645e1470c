// --gate: a failed verdict as a status and its message.
#include <stdlib.h>

#include "host/diagnostics/verdict.h"
#include "host/report/controls.h"
#include "kernels/base/status.h"

// Prints nothing if every check passes.
static void write_failure(const pb_page *page) {
  const pb_result *result = page->result;
  int64_t failures = 0;
  for (int64_t i = 0; i < result->diagnosis_count; i++) {
    const pb_diagnosis *diagnosis = &result->diagnoses[i];
    if (!pb_verdict_fails(diagnosis->verdict) || failures++ > 0) continue;
    const char *place = pb_diagnosis_words(page, diagnosis);
    const char *clauses[] = {
        PB_CLAUSE(page, place, "the gate is closed for %.200s", place),
        PB_CLAUSE(page, !place, "the gate is closed"),
        PB_CLAUSE(page, diagnosis->verdict.balance == PB_FAILED, "Balance %s",
                  pb_balance_words(page, diagnosis)),
        PB_CLAUSE(page, diagnosis->verdict.overlap == PB_FAILED, "Overlap %s",
                  pb_overlap_words(page, diagnosis)),
    };
    fputs(pb_join_clauses(page, clauses, sizeof clauses / sizeof *clauses, ". "), page->out);
  }
  if (failures > 1)
    fprintf(page->out, ". It is closed for %s more", pb_page_count(page, failures - 1));
  const pb_systematic_error *worst = pb_worst_systematic_error(result, NULL);
  if (worst && pb_check_systematic_error(result, worst) == PB_FAILED) {
    fprintf(page->out, "%s. Bias %s", failures > 0 ? "" : "the gate is closed",
            pb_controls_words(page, worst));
  }
}

pb_status pb_result_gate(const pb_result *result, pb_error *error) {
  if (!result->options.gate || result->options.shard) return PB_OK;  // left to the merge
  char *failure = NULL;
  PB_TRY(pb_render(result, false, write_failure, &failure, error));
  const pb_status status = *failure ? PB_FAIL(error, PB_GATE_FAILED, "%s", failure) : PB_OK;
  free(failure);
  return status;
}
