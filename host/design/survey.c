#include "host/design/survey.h"

#include <omp.h>
#include <string.h>
#include <xxhash.h>

#include "host/design/quantiles.h"
#include "host/system/machine.h"

// No answer depends on the order of the blocks, so threads take turns at one accumulator.
typedef struct task {
  pb_probe *probe;
  pb_quantiles *quantiles;
  pb_moments *moments;  // [block], since a rounded sum does depend on its order
  omp_lock_t lock;
} task;

typedef struct sweep {
  pb_arena arena;
  pb_source source;
  task **tasks;  // the unanswered
  int64_t task_count;
  int threads;
  int64_t blocks_at_once;
  double *vectors;  // [threads][source.vector_count][source.stride]
} sweep;

static void insert_value(pb_probe *probe, int64_t place, double value) {
  const size_t later = (size_t)(probe->value_count++ - place);
  memmove(probe->values + place + 1, probe->values + place, later * sizeof(double));
  probe->values[place] = value + 0.0;  // not -0
  if (!probe->tallies) return;
  memmove(probe->tallies + place + 1, probe->tallies + place, later * sizeof(int64_t));
  probe->tallies[place] = 0;
}

static inline void add_value(pb_probe *probe, double value, int64_t rows) {
  int64_t place = pb_probe_place(probe, value);
  if (probe->value_count == 0 || probe->values[place] != value) {
    place += probe->value_count > 0 && probe->values[place] < value;
    insert_value(probe, place, value);
  }
  if (probe->tallies) probe->tallies[place] += rows;
}

static void add_distinct(pb_probe *probe, const double *values, int64_t count) {
  for (int64_t i = 0; i < count && !pb_probe_gave_up(probe); i++) {
    if (pb_is_usable(values[i])) add_value(probe, values[i], 1);
  }
}

// `bytes` are a member's distinct values, and then any tallies.
static pb_status take_distinct(void *context, int rank, const void *bytes, int64_t size,
                               pb_error *error) {
  (void)error;
  pb_probe *probe = context;
  const double *values = bytes;
  const int64_t count = size / (int64_t)sizeof(double) / (probe->tallies ? 2 : 1);
  if (rank == 0) probe->value_count = 0;
  for (int64_t i = 0; i < count && !pb_probe_gave_up(probe); i++)
    add_value(probe, values[i], probe->tallies ? ((const int64_t *)bytes)[count + i] : 0);
  return PB_OK;
}

static void add_gaps(pb_probe *probe, const pb_source_block *block, const double *values) {
  uint8_t missing[PB_BLOCK_ROWS];
  int64_t count = 0;
  for (int64_t i = 0; i < block->count; i++) {
    missing[i] = isnan(values[i]) != 0;
    count += missing[i];
  }
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(missing, (size_t)block->count, (uint64_t)block->first_row);
  __atomic_fetch_add(&probe->gaps[0], hash.low64, __ATOMIC_RELAXED);
  __atomic_fetch_add(&probe->gaps[1], hash.high64, __ATOMIC_RELAXED);
  __atomic_fetch_add(&probe->gap_count, count, __ATOMIC_RELAXED);
}

static pb_moments find_moments(const double *values, int64_t count, bool only_positive) {
  const double least = only_positive ? 0 : -INFINITY;
  pb_moments moments = {0};
  for (int64_t i = 0; i < count; i++) {
    if (!pb_is_usable(values[i]) || values[i] <= least) continue;
    moments.count++;
    moments.mean += values[i];
  }
  if (moments.count > 0) moments.mean /= moments.count;
  for (int64_t i = 0; i < count; i++) {
    if (!pb_is_usable(values[i]) || values[i] <= least) continue;
    moments.squares += (values[i] - moments.mean) * (values[i] - moments.mean);
  }
  return moments;
}

// Chan's update.
static pb_moments merge_moments(const pb_moments *blocks, int64_t count) {
  pb_moments all = {0};
  for (const pb_moments *block = blocks; block < blocks + count; block++) {
    if (block->count == 0) continue;
    const double step = block->mean - all.mean;
    const double share = block->count / (all.count + block->count);
    all.squares += block->squares + step * step * all.count * share;
    all.mean += step * share;
    all.count += block->count;
  }
  return all;
}

static void add_block(task *t, const pb_source_block *block) {
  pb_probe *probe = t->probe;
  const double *values = pb_source_compute(block, probe->expression);
  if (probe->wants_gaps) add_gaps(probe, block, values);
  if (t->moments) {
    t->moments[block->first_row / PB_BLOCK_ROWS] =
        find_moments(values, block->count, probe->only_positive);
  }
  omp_set_lock(&t->lock);
  if (t->quantiles) {
    pb_quantiles_add(t->quantiles, values, block->count);
  } else if (probe->visit) {
    probe->visit(probe->context, block);
  } else if (probe->clusters) {
    pb_clusters_add(probe->clusters, values, block->count);
  } else {
    add_distinct(probe, values, block->count);
  }
  omp_unset_lock(&t->lock);
}

// Reports the earliest block that fails, whichever thread meets it.
static pb_status add_blocks(sweep *s, int64_t first, int64_t end, pb_error *error) {
  pb_status status = PB_OK;
  int64_t failed = end;
#pragma omp parallel for schedule(dynamic) num_threads(s->threads)
  for (int64_t index = first; index < end; index++) {
    const int64_t thread = omp_get_thread_num();
    pb_source_block block = {
        .source = &s->source,
        .vectors = s->vectors + thread * s->source.vector_count * s->source.stride};
    pb_error own_error;
    const pb_status read = pb_source_read(&block, index, &own_error);
    if (read == PB_OK) {
      // Threads start at different tasks, to meet less often at a lock.
      for (int64_t i = 0; i < s->task_count; i++) {
        add_block(s->tasks[(i + thread) % s->task_count], &block);
      }
      continue;
    }
#pragma omp critical(pb_survey_failure)
    if (index < failed) {
      failed = index;
      status = read;
      *error = own_error;
    }
  }
  return status;
}

// Whether more rows could change nothing.
static bool is_settled(const task *t) {
  return !t->quantiles && pb_probe_gave_up(t->probe) && !t->probe->wants_gaps && !t->moments;
}

static void drop_settled(sweep *s) {
  int64_t kept = 0;
  for (int64_t i = 0; i < s->task_count; i++) {
    if (!is_settled(s->tasks[i])) s->tasks[kept++] = s->tasks[i];
  }
  s->task_count = kept;
}

// Makes a task's sweep that of all the members' rows.
static pb_status share_task(const task *t, pb_member *member, int64_t blocks, pb_error *error) {
  pb_probe *probe = t->probe;
  if (probe->wants_gaps) {
    PB_TRY(pb_team_add_counts(member, (int64_t *)probe->gaps, 2, error));
    PB_TRY(pb_team_add_counts(member, &probe->gap_count, 1, error));
  }
  if (t->moments) PB_TRY(pb_team_add(member, &t->moments->count, 3 * blocks, error));
  if (t->quantiles) return pb_quantiles_share(t->quantiles, member, error);
  if (probe->clusters) return pb_clusters_share(probe->clusters, member, error);
  const int64_t bytes = probe->value_count * (int64_t)sizeof(double);
  const pb_sent own[] = {{probe->values, bytes}, {probe->tallies, probe->tallies ? bytes : 0}};
  return pb_team_exchange(member, own, 2, take_distinct, probe, error);
}

// Sizes the threads' work space and the prepared range to a quarter of the memory each.
static pb_status begin_sweep(sweep *s, pb_table *table, const pb_options *options,
                             pb_error *error) {
  PB_TRY(pb_source_begin(&s->source, table, &s->arena, error));
  for (int64_t i = 0; i < s->task_count; i++) {
    pb_source_add(&s->source, s->tasks[i]->probe->expression);
  }
  PB_TRY(pb_source_open(&s->source, error));
  const int64_t share = pb_memory_allowed(options) / 4;
  const int64_t cells = s->source.vector_count * s->source.stride;
  const int64_t useful = pb_min(pb_divide_up(pb_table_rows(table), PB_BLOCK_ROWS) / 4,
                                share / (cells * (int64_t)sizeof(double)));
  s->threads = (int)pb_min(pb_threads_allowed(options), useful > 1 ? useful : 1);
  s->blocks_at_once = 16 * (int64_t)s->threads;
  while (s->blocks_at_once > s->threads &&
         pb_scan_memory(s->source.scan, s->blocks_at_once * PB_BLOCK_ROWS) > share) {
    s->blocks_at_once /= 2;
  }
  s->vectors = PB_NEW(&s->arena, double, s->threads *cells);
  return s->vectors ? PB_OK : PB_OUT_OF_MEMORY(error);
}

static pb_status run_sweep(sweep *s, pb_span rows, pb_error *error) {
  const int64_t step = s->blocks_at_once * PB_BLOCK_ROWS;
  for (int64_t first = rows.first; first < rows.end && s->task_count > 0; first += step) {
    const int64_t count = pb_min(step, rows.end - first);
    PB_TRY(pb_scan_prepare(s->source.scan, first, count, error));
    PB_TRY(add_blocks(s, first / PB_BLOCK_ROWS, pb_divide_up(first + count, PB_BLOCK_ROWS), error));
    drop_settled(s);
  }
  return PB_OK;
}

static pb_status sweep_own_rows(task *const *tasks, int64_t count, pb_table *table,
                                const pb_options *options, pb_error *error) {
  sweep s = {.task_count = count};
  s.tasks = PB_COPY(&s.arena, task *, tasks, count);
  pb_status status = s.tasks ? begin_sweep(&s, table, options, error) : PB_OUT_OF_MEMORY(error);
  if (status == PB_OK) status = run_sweep(&s, pb_own_rows(options, pb_table_rows(table)), error);
  pb_scan_close(s.source.scan);
  pb_arena_free(&s.arena);
  return status;
}

// Only quantiles take more than one sweep, which then reads only their columns.
static pb_status answer(task **tasks, int64_t count, pb_table *table, const pb_options *options,
                        pb_error *error) {
  while (count > 0) {
    PB_TRY(sweep_own_rows(tasks, count, table, options, error));
    int64_t left = 0;
    for (int64_t i = 0; i < count; i++) {
      task *t = tasks[i];
      PB_TRY(share_task(t, pb_row_team(options), pb_divide_up(pb_table_rows(table), PB_BLOCK_ROWS),
                        error));
      if (t->quantiles && !pb_quantiles_finish(t->quantiles, t->probe->values)) tasks[left++] = t;
    }
    count = left;
  }
  return PB_OK;
}

static void begin_task(task *t, pb_probe *probe, int64_t blocks, pb_arena *arena,
                       pb_arena *scratch) {
  t->probe = probe;
  probe->values = PB_NEW(arena, double, (probe->parts ? probe->parts : probe->most_values) + 1);
  if (probe->parts) t->quantiles = pb_quantiles_new(probe->parts, scratch);
  if (probe->wants_moments) {
    probe->tallies = PB_NEW(arena, int64_t, probe->most_values + 1);
    t->moments = PB_NEW(scratch, pb_moments, blocks);
  }
  omp_init_lock(&t->lock);
}

pb_status pb_survey(pb_table *table, const pb_options *options, pb_probe *const *probes,
                    int64_t count, pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  task *tasks = PB_NEW(&scratch, task, count);
  task **unanswered = PB_NEW(&scratch, task *, count);
  const int64_t blocks = pb_divide_up(pb_table_rows(table), PB_BLOCK_ROWS);
  int64_t made = 0;
  for (; tasks && unanswered && made < count; made++) {
    begin_task(&tasks[made], probes[made], blocks, arena, &scratch);
    unanswered[made] = &tasks[made];
  }
  const pb_status status = scratch.failed || arena->failed
                               ? PB_OUT_OF_MEMORY(error)
                               : answer(unanswered, made, table, options, error);
  for (int64_t i = 0; i < made; i++) {
    if (tasks[i].moments) probes[i]->moments = merge_moments(tasks[i].moments, blocks);
    omp_destroy_lock(&tasks[i].lock);
  }
  pb_arena_free(&scratch);
  return status;
}
