// A table described for a person. It shows no value but the levels of a factor.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/system/buffer.h"
#include "host/table/sparse/census.h"
#include "host/table/sweep.h"

// Text with more levels than this may be names or ids.
enum { MOST_SHOWN_LEVELS = 12, WIDEST_NAME = 40 };

// A sparse block has one line, in the place of its first column.
static bool has_line(const pb_table *table, int64_t index) {
  const pb_sparse *block = table->entries[index].column.sparse;
  return !block || block->first_column == index;
}

static const char *line_name(const pb_column *column) {
  return column->sparse ? column->block : column->name;
}

static pb_status keep_failure(pb_table *table, const char **failure, pb_error *error) {
  *failure = pb_arena_print(&table->arena, "%s", error->message);
  return *failure ? PB_OK : PB_OUT_OF_MEMORY(error);
}

// Halves a range that fails until the columns at fault stand alone, and gives them the message.
static pb_status survey(pb_table *table, const int64_t *columns, int64_t count,
                        pb_summary *summaries, const char **failures, pb_error *error) {
  const pb_status status = pb_summarise(table, columns, count, summaries, error);
  if (status != PB_BAD_INPUT) return status;
  if (count > 1) {
    PB_TRY(survey(table, columns, count / 2, summaries, failures, error));
    return survey(table, columns + count / 2, count - count / 2, summaries, failures, error);
  }
  return keep_failure(table, &failures[*columns], error);
}

// Its summary counts the zeros as present, which `*non_zeros` does not.
static pb_status survey_sparse(pb_table *table, pb_sparse *block, pb_summary *summary,
                               int64_t *non_zeros, const char **failure, pb_error *error) {
  pb_sparse_census census;
  const pb_status status = pb_sparse_take_census(table, block, &census, error);
  if (status != PB_OK) return status == PB_BAD_INPUT ? keep_failure(table, failure, error) : status;
  *summary = census.values;
  *non_zeros = census.values.present;
  summary->present += table->rows * block->width - census.entries;
  return PB_OK;
}

static const char *type_name(const pb_column *column, const pb_summary *cells) {
  if (cells->present == 0) return "empty";
  if (column->type == PB_TEXT) return "text";
  if (cells->fractional) return "number";
  return cells->least >= 0 && cells->most <= 1 ? "0/1" : "integer";
}

static void print_column(FILE *out, const pb_entry *entry, const pb_summary *cells, int64_t rows,
                         int width) {
  const pb_column *column = &entry->column;
  fprintf(out, "%-*s  %-7s  %10" PRId64, width, column->name, type_name(column, cells),
          rows - cells->present);
  if (column->block) fprintf(out, "  in %s", column->block);
  if (entry->labels) fprintf(out, "  labels: %s", entry->labels);
  if (column->type == PB_TEXT) {
    fprintf(out, "  %" PRId64 " level%s", column->level_count, column->level_count == 1 ? "" : "s");
    const bool shown =
        column->level_count <= MOST_SHOWN_LEVELS && column->level_count < cells->present;
    for (int64_t i = 0; shown && i < column->level_count; i++) {
      fprintf(out, "%s %s", i ? "," : ":", column->levels[i]);
    }
  }
  fputc('\n', out);
}

static void print_sparse(FILE *out, const pb_table *table, const pb_column *first,
                         const pb_summary *cells, int64_t non_zeros, int width) {
  const pb_sparse *block = first->sparse;
  fprintf(out,
          "%-*s  %-7s  %10" PRId64 "  sparse block of %" PRId64 " columns (%s to %s), with %" PRId64
          " non-zeros\n",
          width, block->name, type_name(first, cells), table->rows * block->width - cells->present,
          block->width, first->name,
          table->entries[block->first_column + block->width - 1].column.name, non_zeros);
}

static void print_table(FILE *out, const pb_table *table, const pb_summary *summaries,
                        const int64_t *non_zeros, const char **failures) {
  int width = (int)strlen("column");
  for (int64_t i = 0; i < table->count; i++) {
    width = (int)pb_max(width, (int64_t)strnlen(line_name(&table->entries[i].column), WIDEST_NAME));
  }
  fprintf(out, "%s: %" PRId64 " rows, %" PRId64 " columns\n\n%-*s  %-7s  %10s\n", table->path,
          table->rows, table->count, width, "column", "type", "missing");
  bool first_failure = true;
  for (int64_t i = 0; i < table->count; i++) {
    const pb_entry *entry = &table->entries[i];
    if (failures[i] || !has_line(table, i)) continue;
    if (entry->column.sparse) {
      print_sparse(out, table, &entry->column, &summaries[i], non_zeros[i], width);
    } else {
      print_column(out, entry, &summaries[i], table->rows, width);
    }
  }
  for (int64_t i = 0; i < table->count; i++) {
    if (!failures[i]) continue;
    fprintf(out, "%s  %s\n", first_failure ? "\nThese cannot be used:\n" : "", failures[i]);
    first_failure = false;
  }
  if (table->hint) fprintf(out, "\n%s\n", table->hint);
}

static pb_status inspect(pb_table *table, char **text, pb_error *error) {
  pb_summary *summaries = PB_NEW(&table->arena, pb_summary, table->count);
  const char **failures = PB_NEW(&table->arena, const char *, table->count);
  int64_t *non_zeros = PB_NEW(&table->arena, int64_t, table->count);
  int64_t *columns = PB_NEW(&table->arena, int64_t, table->count);
  if (!summaries || !failures || !non_zeros || !columns) return PB_OUT_OF_MEMORY(error);
  int64_t ordinary = 0;
  int64_t lines = 0;
  for (int64_t i = 0; i < table->count; i++) {
    if (!has_line(table, i)) continue;
    lines++;
    pb_sparse *block = table->entries[i].column.sparse;
    if (!block) columns[ordinary++] = i;
    if (block)
      PB_TRY(survey_sparse(table, block, &summaries[i], &non_zeros[i], &failures[i], error));
  }
  PB_TRY(survey(table, columns, ordinary, summaries, failures, error));
  int64_t failed = 0;
  for (int64_t i = 0; i < table->count; i++) failed += failures[i] != NULL;
  if (failed > 0 && failed == lines) {
    const char *second = failed > 1 && failures[1] ? failures[1] : "";
    return PB_FAIL(error, PB_BAD_INPUT, "%s%s%s", failures[0], *second ? "\n" : "", second);
  }
  pb_buffer buffer;
  if (pb_buffer_open(&buffer)) print_table(buffer.out, table, summaries, non_zeros, failures);
  *text = pb_buffer_close(&buffer, !table->arena.failed);
  if (!*text) return PB_OUT_OF_MEMORY(error);
  pb_text_make_printable(*text);
  return PB_OK;
}

pb_status pb_inspect_arrow(struct ArrowArrayStream *stream, const char *name,
                           const pb_options *options, char **text, pb_error *error) {
  *text = NULL;
  pb_table *table = NULL;
  PB_TRY(pb_table_open((pb_input){name, stream}, options, &table, error));
  const pb_status status = inspect(table, text, error);
  pb_table_close(table);
  return status;
}

pb_status pb_inspect(const char *data, const pb_options *options, char **text, pb_error *error) {
  return pb_inspect_arrow(NULL, data, options, text, error);
}
