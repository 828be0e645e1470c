// Deciding what each column of a CSV file holds.
#include <inttypes.h>
#include <string.h>

#include "host/table/csv/file.h"
#include "host/table/levels.h"
#include "host/table/text.h"
#include "host/text/characters.h"

// Among mostly words, this many distinct numbers still pass as categories. Whole numbers over a
// wider span than any categories', mixed with codes such as A17, are identifiers.
enum { FEW_NUMBERS = 20, WIDE_SPAN = 100 };

static bool has(const pb_tally *tally, pb_spelling kind) {
  return tally->seen[kind].count > 0;
}

static const char *describe(pb_table *table, const pb_tally *tally, pb_spelling kind,
                            const char *why) {
  const pb_sighting *first = &tally->seen[kind];
  const pb_csv *csv = table->state;
  char shown[PB_SHOWN_BYTES + 1] = "";
  memcpy(shown, first->text, PB_SHOWN_BYTES);
  pb_text_make_printable(shown);
  shown[strcspn(shown, "\n")] = '\0';
  return pb_arena_print(&table->arena, "has '%s' at line %" PRId64 ", %s", shown,
                        csv->pieces[first->piece].first_line + first->line, why);
}

// ---- Words ----

void pb_csv_check_levels(pb_entry *entry) {
  const pb_levels *levels = entry->strings;
  int64_t numbers = 0;
  for (const pb_level *level = levels->values;
       levels->count > 0 && level < levels->values + levels->count; level++) {
    double values[PB_COMMA + 1];
    numbers += pb_read_cell(levels->bytes + level->start, level->size, values) != PB_WORD;
  }
  if (numbers > FEW_NUMBERS && 2 * numbers > levels->count) {
    entry->problem = ((const pb_csv_column *)entry->source)->stray_word;
  }
}

static bool is_key(const pb_tally *tally) {
  const pb_summary *whole = &tally->numbers[PB_PLAIN];
  return !tally->has_prose && !has(tally, PB_POINT) && !has(tally, PB_COMMA) &&
         (tally->inexact || whole->most - whole->least > WIDE_SPAN);
}

static void make_text(pb_entry *entry) {
  pb_csv_column *column = entry->source;
  entry->column.type = PB_TEXT;
  column->summary = (pb_summary){.present = column->present};
}

void pb_csv_take_as_codes(pb_entry *entry, bool always) {
  pb_csv_column *column = entry->source;
  const bool has_codes = column->stray_word || column->summary.fractional;
  if (!always && (column->has_unlettered || !has_codes)) return;
  entry->problem = column->stray_word = NULL;
  make_text(entry);
}

static void judge_words(pb_table *table, const pb_tally *tally, pb_entry *entry) {
  pb_csv_column *column = entry->source;
  column->present = table->rows - tally->seen[PB_EMPTY].count;
  column->has_unlettered = tally->has_unlettered;
  if (has(tally, PB_WORD)) {
    column->stray_word = describe(table, tally, PB_WORD,
                                  "among numbers; correct the cell or write NA. If the values are "
                                  "categories, start each with a letter");
  }
  if (2 * tally->seen[PB_WORD].count > column->present) {
    make_text(entry);
  } else if (has(tally, PB_WORD)) {
    entry->problem = column->stray_word;
    entry->is_key = is_key(tally);
  } else if (has(tally, PB_AMOUNT)) {
    entry->problem =
        describe(table, tally, PB_AMOUNT, "with a currency or per cent sign; remove it");
  }
}

static pb_status add_column(pb_table *table, const pb_tally *tally, int64_t position,
                            pb_error *error) {
  const char *name = ((const pb_csv *)table->state)->names[position];
  // R and pandas write row names under an empty first name.
  if (!*name && (position == 0 || tally->seen[PB_EMPTY].count == table->rows)) return PB_OK;
  pb_csv_column *column = PB_NEW(&table->arena, pb_csv_column, 1);
  if (!column) return PB_OUT_OF_MEMORY(error);
  column->position = position;
  pb_entry entry = {
      .identifies = true, .inexact = tally->inexact, .summary = &column->summary, .source = column};
  entry.column.name = *name ? name : pb_arena_print(&table->arena, "V%" PRId64, position + 1);
  judge_words(table, tally, &entry);
  return pb_table_add(table, entry, error);
}

// ---- The decimal mark ----

static const pb_tally *tally_of_numbers(const pb_entry *entry, const pb_tally *tallies) {
  if (entry->column.type != PB_NUMBER || entry->problem) return NULL;
  return &tallies[((const pb_csv_column *)entry->source)->position];
}

// PB_POINT or PB_COMMA where the numeric columns show only that one, else PB_AMBIGUOUS.
static pb_spelling mark_of_file(const pb_table *table, const pb_tally *tallies) {
  bool point = false;
  bool comma = false;
  for (int64_t i = 0; i < table->count; i++) {
    const pb_tally *tally = tally_of_numbers(&table->entries[i], tallies);
    point |= tally && has(tally, PB_POINT);
    comma |= tally && has(tally, PB_COMMA);
  }
  return point == comma ? PB_AMBIGUOUS : (point ? PB_POINT : PB_COMMA);
}

static pb_spelling mark_of_column(const pb_table *table, const pb_tally *tally,
                                  pb_spelling of_file) {
  const char *given = table->options->decimal;
  if (given) return *given == ',' ? PB_COMMA : PB_POINT;
  if (tally->seen[PB_COMMA].count > tally->seen[PB_POINT].count) return PB_COMMA;
  if (has(tally, PB_POINT) || !has(tally, PB_AMBIGUOUS)) return PB_POINT;
  // Between commas, 1.234 has its standard meaning unless the file shows decimal commas.
  const bool standard = ((const pb_csv *)table->state)->separator == ',' &&
                        of_file == PB_AMBIGUOUS &&
                        !memchr(tally->seen[PB_AMBIGUOUS].text, ',', PB_SHOWN_BYTES);
  return standard ? PB_POINT : of_file;
}

static void apply_mark(pb_table *table, pb_entry *entry, const pb_tally *tally, pb_spelling mark) {
  const pb_spelling other = mark == PB_POINT ? PB_COMMA : PB_POINT;
  if (mark == PB_AMBIGUOUS) {
    entry->problem = describe(table, tally, PB_AMBIGUOUS,
                              "which may hold a decimal mark or a thousands separator; give "
                              "--decimal . or --decimal ,");
  } else if (has(tally, other)) {
    entry->problem = describe(table, tally, other,
                              "whose decimal mark is not the column's; correct the cell, or check "
                              "--decimal");
  } else {
    pb_csv_column *column = entry->source;
    column->mark = mark;
    column->summary = tally->numbers[PB_PLAIN];
    pb_summary_merge(&column->summary, &tally->numbers[mark]);
    entry->inexact |= pb_may_be_rounded(&column->summary);
  }
}

pb_status pb_csv_add_columns(pb_table *table, const pb_tally *tallies, pb_error *error) {
  const pb_csv *csv = table->state;
  for (int64_t i = 0; i < csv->width; i++) PB_TRY(add_column(table, &tallies[i], i, error));
  const pb_spelling of_file = mark_of_file(table, tallies);
  for (pb_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
    const pb_tally *tally = tally_of_numbers(entry, tallies);
    if (tally) apply_mark(table, entry, tally, mark_of_column(table, tally, of_file));
  }
  return PB_OK;
}
