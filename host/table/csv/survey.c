// The first pass over a CSV file's rows: it cuts the pieces, checks each record's shape, and
// tallies each column's cells.
#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "host/table/csv/file.h"
#include "host/table/sweep.h"

// What a thread found in a piece. Its lines count from 0.
typedef struct finding {
  pb_records records;  // as they ended
  int64_t rows;
  int64_t totals;      // rows that start with a word such as Total
  int64_t total_line;  // 1 + the last row's line if it is one, else 0
} finding;

typedef struct survey {
  pb_table *table;
  pb_csv *csv;
  pb_tally *tallies;  // [threads][width]
  int threads;
  int64_t capacity;  // of the pieces
  int64_t totals;
  int64_t total_line;

  // The present batch.
  pb_view view;
  int64_t first_piece;
  finding *findings;  // [its pieces]
} survey;

// ---- One piece ----

static bool is_code(pb_cell cell) {
  bool digit = false;
  for (size_t i = 0; i < cell.size; i++) {
    const int letter = cell.text[i] | ' ';
    digit |= pb_is_digit(cell.text[i]);
    if (!pb_is_digit(cell.text[i]) && (letter < 'a' || letter > 'z') && !strchr("-_", cell.text[i]))
      return false;
  }
  return digit;
}

static bool is_lettered(pb_cell cell) {
  bool digit = false;
  for (size_t i = 1; i < cell.size; i++) digit |= pb_is_digit(cell.text[i]);
  return digit && (*cell.text | ' ') >= 'a' && (*cell.text | ' ') <= 'z';
}

static void count_cell(pb_tally *tally, pb_cell cell, int64_t piece, int64_t line) {
  double values[PB_COMMA + 1];
  const pb_spelling kind = pb_read_cell(cell.text, cell.size, values);
  pb_sighting *seen = &tally->seen[kind];
  if (seen->count++ == 0) {
    *seen = (pb_sighting){1, piece, line, ""};
    memcpy(seen->text, cell.text, pb_min((int64_t)cell.size, PB_SHOWN_BYTES));
  }
  if (kind <= PB_COMMA) {
    pb_summary_add(&tally->numbers[kind], values[kind]);
    tally->inexact |= cell.size > 1 && ((*cell.text == '0') & pb_is_digit(cell.text[1]));
    tally->inexact |= kind == PB_PLAIN && fabs(values[kind]) >= 0x1p53;
  } else if (kind == PB_AMBIGUOUS) {
    pb_summary_add(&tally->numbers[PB_POINT], values[PB_POINT]);
    pb_summary_add(&tally->numbers[PB_COMMA], values[PB_COMMA]);
  } else if (kind == PB_WORD) {
    tally->has_prose = tally->has_prose || !is_code(cell);
    tally->has_unlettered = tally->has_unlettered || !is_lettered(cell);
  }
}

// The common cells, once their kind has been seen. It is false for one that needs count_cell.
static inline bool count_quickly(pb_tally *tally, pb_cell cell) {
  if (pb_is_one_digit(cell.text, cell.size) && tally->seen[PB_PLAIN].count > 0) {
    pb_summary_add_small(&tally->numbers[PB_PLAIN], *cell.text - '0');
    tally->seen[PB_PLAIN].count++;
    return true;
  }
  const pb_short_number number = pb_scan_short(cell.text, cell.size);
  if (number.kind == PB_SPELLINGS || tally->seen[number.kind].count == 0) return false;
  pb_summary *summary = &tally->numbers[number.kind];
  if (pb_summary_is_settled(summary)) {
    summary->present++;
  } else {
    pb_summary_add(summary, pb_short_value(number));
  }
  tally->inexact |= (*cell.text == '0') & pb_is_digit(cell.text[1]);
  tally->seen[number.kind].count++;
  return true;
}

// Separators at the end of a line may add empty cells.
static bool fits(const pb_csv *csv, const pb_records *records) {
  for (int64_t i = csv->width; i < records->count; i++) {
    if (records->cells[i].size > 0) return false;
  }
  return records->count >= csv->least_width;
}

static bool is_word(pb_cell cell, const char *word) {
  return cell.size == strlen(word) && strncasecmp(cell.text, word, cell.size) == 0;
}

static pb_status survey_piece(void *context, int64_t index, void *scratch, pb_error *error) {
  (void)scratch, (void)error;
  const survey *state = context;
  const pb_csv *csv = state->csv;
  pb_tally *tallies = state->tallies + omp_get_thread_num() * csv->width;
  const int64_t number = state->first_piece + index;
  pb_piece *piece = &csv->pieces[number];
  const pb_view text = {state->view.text + (piece->offset - csv->pieces[state->first_piece].offset),
                        piece->size};
  piece->hash = XXH3_64bits(text.text, text.size);
  finding found = {.records = pb_records_of(text, csv->separator)};
  pb_records *records = &found.records;
  for (; pb_records_next(records); found.rows++) {
    if (!fits(csv, records)) records->fault = PB_OTHER_WIDTH;
    for (int64_t i = 0; i < csv->width; i++) {
      const pb_cell cell = pb_cell_at(records, i);
      if (!count_quickly(&tallies[i], cell)) count_cell(&tallies[i], cell, number, records->line);
    }
    const pb_cell first = *records->cells;
    const bool total =
        is_word(first, "total") || is_word(first, "totals") || is_word(first, "grand total");
    found.totals += total;
    found.total_line = total ? records->line + 1 : 0;
  }
  pb_records_free(records);
  state->findings[index] = found;
  return PB_OK;
}

// ---- A batch of pieces ----

static bool add_piece(survey *state, int64_t size) {
  pb_csv *csv = state->csv;
  if (csv->piece_count + 1 == state->capacity) {
    pb_piece *pieces = realloc(csv->pieces, 2 * state->capacity * sizeof *pieces);
    if (!pieces) return false;
    csv->pieces = pieces;
    state->table->memory_held += state->capacity * (int64_t)sizeof *pieces;
    state->capacity *= 2;
  }
  pb_piece *piece = &csv->pieces[csv->piece_count++];
  piece->size = size;
  piece[1] = (pb_piece){.offset = piece->offset + size};
  return true;
}

// With `to_end`, text that is left after the last whole piece becomes one too.
static bool cut_pieces(survey *state, bool to_end) {
  for (pb_view rest = state->view; rest.size > 0;) {
    int64_t size = pb_records_cut(rest, PB_PIECE_BYTES);
    if (size == 0 && !to_end) break;
    if (size == 0) size = rest.size;
    if (!add_piece(state, size)) return false;
    rest = (pb_view){rest.text + size, rest.size - size};
  }
  return true;
}

static pb_status accept(survey *state, const finding *found, pb_piece *piece, pb_error *error) {
  const pb_table *table = state->table;
  const pb_records *records = &found->records;
  const int64_t line = piece->first_line + records->line;
  if (records->fault == PB_OTHER_WIDTH) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s: line %" PRId64 " has %" PRId64 " cell%s, but the header at line %" PRId64
                   " has %" PRId64 "; correct or remove the line, or check --separator",
                   table->path, line, records->count, records->count == 1 ? "" : "s",
                   state->csv->header_line, state->csv->width);
  }
  if (records->fault) return pb_fail_records(table, records->fault, line, records->count, error);
  piece[1].first_row = piece->first_row + found->rows;
  piece[1].first_line = piece->first_line + records->lines;
  state->totals += found->totals;
  if (found->rows > 0)
    state->total_line = found->total_line ? piece->first_line + found->total_line - 1 : 0;
  return piece[1].first_row > PB_MAX_ROWS ? pb_fail_long(table, error) : PB_OK;
}

// `endless` text has no end of record in it, which an unclosed quote usually explains.
static pb_status survey_batch(survey *state, bool endless, pb_error *error) {
  const int64_t count = state->csv->piece_count - state->first_piece;
  state->findings = calloc(count + 1, sizeof(finding));
  if (!state->findings) return PB_OUT_OF_MEMORY(error);
  pb_status status = pb_run_jobs(state->threads, count, 0, survey_piece, state, error);
  pb_fault *first = &state->findings->records.fault;
  if (endless && *first != PB_STRAY_QUOTE && *first != PB_ZERO_BYTE) *first = PB_LONG_LINE;
  for (int64_t i = 0; i < count && status == PB_OK; i++) {
    status = accept(state, &state->findings[i], &state->csv->pieces[state->first_piece + i], error);
  }
  free(state->findings);
  return status;
}

static pb_status survey_rows(survey *state, pb_error *error) {
  pb_csv *csv = state->csv;
  const int64_t most_bytes = PB_PIECE_BYTES + pb_longest_line(state->table);
  for (bool ended = false; !ended;) {
    PB_TRY(pb_check_stop(state->table->options, error));
    state->first_piece = csv->piece_count;
    PB_TRY(pb_stream_view(csv->stream, csv->pieces[csv->piece_count].offset, csv->batch_bytes,
                          &state->view, error));
    ended = state->view.size < csv->batch_bytes;
    const bool stuck = !ended && pb_records_cut(state->view, PB_PIECE_BYTES) == 0;
    if (stuck && csv->batch_bytes < most_bytes) {
      csv->batch_bytes = pb_min(2 * csv->batch_bytes, most_bytes);
      continue;
    }
    if (!cut_pieces(state, ended || stuck)) return PB_OUT_OF_MEMORY(error);
    PB_TRY(survey_batch(state, stuck, error));
  }
  return PB_OK;
}

// ---- The whole file ----

static void merge(pb_tally *total, const pb_tally *part) {
  for (int i = 0; i <= PB_COMMA; i++) pb_summary_merge(&total->numbers[i], &part->numbers[i]);
  total->inexact |= part->inexact;
  total->has_prose |= part->has_prose;
  total->has_unlettered |= part->has_unlettered;
  for (int i = 0; i < PB_SPELLINGS; i++) {
    pb_sighting *ours = &total->seen[i];
    const pb_sighting *theirs = &part->seen[i];
    const int64_t count = ours->count + theirs->count;
    if (theirs->count > 0 && (ours->count == 0 || theirs->piece < ours->piece)) *ours = *theirs;
    ours->count = count;
  }
}

pb_status pb_csv_survey(pb_table *table, pb_piece body, pb_tally *tallies, int threads,
                        pb_error *error) {
  pb_csv *csv = table->state;
  survey state = {table, csv, tallies, threads, .capacity = 1};
  csv->pieces = malloc(sizeof body);
  if (!csv->pieces) return PB_OUT_OF_MEMORY(error);
  *csv->pieces = body;
  PB_TRY(survey_rows(&state, error));
  for (int64_t i = csv->width; i < threads * csv->width; i++)
    merge(&tallies[i % csv->width], &tallies[i]);
  table->rows = csv->pieces[csv->piece_count].first_row;
  if (table->rows == 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s has no rows under its header at line %" PRId64,
                   table->path, csv->header_line);
  }
  // A spreadsheet's sum would otherwise count as a patient.
  if (state.totals == 1 && state.total_line > 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s: line %" PRId64 " is a row of totals; remove it",
                   table->path, state.total_line);
  }
  return PB_OK;
}
