#include "host/design/survey.h"

#include <omp.h>
#include <string.h>
#include <xxhash.h>

#include "host/design/quantiles.h"
#include "host/design/source.h"
#include "host/system/machine.h"

// No answer depends on the order of the blocks, so threads take turns at one accumulator.
typedef struct task {
  pb_probe *probe;
  pb_quantiles *quantiles;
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

// The last of `count` ascending values that is at most `value`, else the first. It has no
// branch that depends on the data.
static const double *search(const double *values, int64_t count, double value) {
  for (; count > 1; count -= count / 2) values += (values[count / 2] <= value) * (count / 2);
  return values;
}

static void add_distinct(pb_probe *probe, const double *values, int64_t count) {
  for (int64_t i = 0; i < count && !pb_probe_gave_up(probe); i++) {
    const double value = values[i];
    if (!pb_is_usable(value)) continue;
    int64_t place = 0;
    if (probe->value_count > 0) {
      const double *near = search(probe->values, probe->value_count, value);
      if (*near == value) continue;
      place = near - probe->values + (*near < value);
    }
    memmove(probe->values + place + 1, probe->values + place,
            (size_t)(probe->value_count++ - place) * sizeof(double));
    probe->values[place] = value + 0.0;  // not -0
  }
}

static XXH128_hash_t hash_gaps(const pb_block *block, const double *values) {
  uint8_t missing[PB_BLOCK_ROWS];
  for (int64_t i = 0; i < block->count; i++) missing[i] = isnan(values[i]) != 0;
  return XXH3_128bits_withSeed(missing, (size_t)block->count, (uint64_t)block->first_row);
}

static void add_block(task *t, const pb_block *block) {
  pb_probe *probe = t->probe;
  const double *values = pb_block_compute(block, probe->expression);
  const XXH128_hash_t gaps = probe->wants_gaps ? hash_gaps(block, values) : (XXH128_hash_t){0};
  omp_set_lock(&t->lock);
  probe->gaps[0] += gaps.low64;
  probe->gaps[1] += gaps.high64;
  if (t->quantiles) {
    pb_quantiles_add(t->quantiles, values, block->count);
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
    pb_block block = {.source = &s->source,
                      .vectors = s->vectors + thread * s->source.vector_count * s->source.stride};
    pb_error own_error;
    const pb_status read = pb_block_read(&block, index, &own_error);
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

static bool is_settled(const task *t, bool swept) {
  if (t->quantiles) return swept && pb_quantiles_finish(t->quantiles, t->probe->values);
  return swept || (pb_probe_gave_up(t->probe) && !t->probe->wants_gaps);
}

static void drop_settled(sweep *s, bool swept) {
  int64_t kept = 0;
  for (int64_t i = 0; i < s->task_count; i++) {
    if (!is_settled(s->tasks[i], swept)) s->tasks[kept++] = s->tasks[i];
  }
  s->task_count = kept;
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
  const int64_t useful = pb_smaller(pb_block_count(pb_table_rows(table)) / 4,
                                    share / (cells * (int64_t)sizeof(double)));
  s->threads = (int)pb_smaller(pb_threads_allowed(options), useful > 1 ? useful : 1);
  s->blocks_at_once = 16 * (int64_t)s->threads;
  while (s->blocks_at_once > s->threads &&
         pb_scan_memory(s->source.scan, s->blocks_at_once * PB_BLOCK_ROWS) > share) {
    s->blocks_at_once /= 2;
  }
  s->vectors = PB_NEW(&s->arena, double, s->threads *cells);
  return s->vectors ? PB_OK : PB_OUT_OF_MEMORY(error);
}

static pb_status run_sweep(sweep *s, pb_error *error) {
  const int64_t rows = pb_table_rows(s->source.table);
  const int64_t step = s->blocks_at_once * PB_BLOCK_ROWS;
  for (int64_t first = 0; first < rows && s->task_count > 0; first += step) {
    const int64_t count = pb_smaller(step, rows - first);
    PB_TRY(pb_scan_prepare(s->source.scan, first, count, error));
    PB_TRY(add_blocks(s, first / PB_BLOCK_ROWS, pb_block_count(first + count), error));
    drop_settled(s, false);
  }
  drop_settled(s, true);
  return PB_OK;
}

// Each sweep reads only the columns of the tasks that are left.
static pb_status answer(task **tasks, int64_t count, pb_table *table, const pb_options *options,
                        pb_error *error) {
  pb_status status = PB_OK;
  while (status == PB_OK && count > 0) {
    sweep s = {.tasks = tasks, .task_count = count};
    status = begin_sweep(&s, table, options, error);
    if (status == PB_OK) status = run_sweep(&s, error);
    count = s.task_count;
    pb_scan_close(s.source.scan);
    pb_arena_free(&s.arena);
  }
  return status;
}

pb_status pb_survey(pb_table *table, const pb_options *options, pb_probe *const *probes,
                    int64_t count, pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  task *tasks = PB_NEW(&scratch, task, count);
  task **unanswered = PB_NEW(&scratch, task *, count);
  int64_t made = 0;
  for (; tasks && unanswered && made < count; made++) {
    pb_probe *probe = probes[made];
    probe->values = PB_NEW(arena, double, (probe->parts ? probe->parts : probe->most_values) + 1);
    tasks[made].probe = probe;
    if (probe->parts) tasks[made].quantiles = pb_quantiles_new(probe->parts, &scratch);
    omp_init_lock(&tasks[made].lock);
    unanswered[made] = &tasks[made];
  }
  const pb_status status = scratch.failed || arena->failed
                               ? PB_OUT_OF_MEMORY(error)
                               : answer(unanswered, made, table, options, error);
  for (int64_t i = 0; i < made; i++) omp_destroy_lock(&tasks[i].lock);
  pb_arena_free(&scratch);
  return status;
}
