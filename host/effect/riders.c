// Riders: studies that take no part in the passes, and read the weights of their leader. They are
// the outcomes with event times, and then with --shared-propensity the whole of each subgroup.
#include "host/effect/events/events.h"
#include "kernels/base/status.h"

pb_study *pb_add_rider(pb_analysis *analysis, const pb_study *leader, int64_t response) {
  pb_study *rider = &analysis->studies[analysis->study_count + analysis->rider_count++];
  *rider = (pb_study){response, .leader = leader - analysis->studies,
                      .job = {leader->job.recipe, leader->job.group, response, .mask = response}};
  return rider;
}

void pb_ride_batch(const pb_analysis *analysis, int64_t index, const pb_row_batch *batch) {
  pb_study *rider = &analysis->studies[analysis->study_count + index];
  const int64_t job = analysis->studies[rider->leader].place;
  if (job < batch->first_job || job >= batch->end_job) return;
  for (int64_t block = 0; block < batch->block_count; block++) {
    pb_tally_rows(&rider->tally, &rider->job, batch, block, job);
    if (rider->outcome != PB_NO_OUTCOME)
      pb_add_to_bins(&analysis->events->studies[index], batch, block, job);
  }
}

static void report_events(const pb_analysis *analysis, const pb_event_study *study,
                          pb_outcome_report *report) {
  pb_arena *arena = &analysis->result->arena;
  const pb_timeline *timeline = study->bins.timeline;
  const pb_outcome *outcome = &analysis->design->outcomes[study->rider->outcome];
  report->outcome = *outcome;
  report->outcome.name = pb_arena_print(arena, "%s", outcome->name);
  if (outcome->event) report->outcome.event = pb_arena_print(arena, "%s", outcome->event);
  report->time = pb_arena_print(arena, "%s", timeline->time);
  if (timeline->competing) report->competing = pb_arena_print(arena, "%s", timeline->competing);
  report->curves = study->curves;
}

// A rider's report points to its leader's models.
pb_status pb_report_riders(const pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  const int64_t timed = analysis->events ? analysis->events->count : 0;
  pb_outcome_report *reports = PB_NEW(&result->arena, pb_outcome_report, analysis->rider_count);
  if (!reports) return PB_OUT_OF_MEMORY(error);
  // Backwards, so that each diagnosis ends with its first report.
  for (int64_t i = analysis->rider_count - 1; i >= 0; i--) {
    const pb_study *rider = &analysis->studies[analysis->study_count + i];
    const pb_outcome_report *leader =
        &result->outcomes[analysis->studies[rider->leader].place / analysis->kinds];
    pb_outcome_report *report = &reports[i];
    *report = (pb_outcome_report){{.family = PB_GAUSSIAN},
                                  leader->subgroup,
                                  leader->has_scores,
                                  rider->tally.clusters,
                                  .diagnosis = leader->diagnosis};
    for (int arm = 0; arm < result->arm_count; arm++)
      report->arms[arm] = rider->tally.arms[arm].report;
    if (i >= timed) continue;
    report->model_count = leader->model_count;
    report->models = leader->models;
    report_events(analysis, &analysis->events->studies[i], report);
    result->diagnoses[report->diagnosis].report = i;
  }
  if (analysis->rider_count > timed) result->wholes = reports + timed;
  if (timed > 0) {
    result->outcomes = reports;
    result->outcome_count = timed;
  }
  return result->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
