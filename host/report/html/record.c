// The foot of the page: notes, assumptions, and what it takes to repeat the run.
#include <inttypes.h>

#include "host/report/assumptions.h"
#include "host/report/html/html.h"
#include "host/report/notes.h"

void pb_html_notes(const pb_page *page) {
  for (const pb_note *note = pb_result_notes(page->result, page->arena); note; note = note->next)
    pb_markup(page, "<p>%s</p>\n", note->text);
  const pb_assumptions assumptions = pb_result_assumptions(page->result);
  pb_markup(page, "<p>%s</p>\n<ul>\n", pb_assumptions_lead(page->result));
  for (int i = 0; i < assumptions.count; i++)
    pb_markup(page, "<li>%s</li>\n", assumptions.texts[i]);
  pb_markup(page, "</ul>\n");
}

// As a POSIX shell would need it.
static void write_word(const pb_page *page, const char *word) {
  static const char plain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:";
  const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
  pb_markup(page, " %s", quote);
  for (const char *end = NULL; (end = strchr(word, '\'')); word = end + 1)
    pb_verbatim(page, PB_PHRASE(page->arena, "%.*s'\\''", (int)(end - word), word));
  pb_verbatim(page, word);
  pb_markup(page, "%s", quote);
}

static void write_command(const pb_page *page) {
  const pb_options *options = &page->result->options;
  pb_markup(page, "paribus %s",
            options->is_cate ? "cate" : (options->is_blind ? "diagnose" : "estimate"));
  write_word(page, page->result->data);
  const pb_option_info *info = NULL;
  for (int64_t i = 0; (info = pb_option_at(i)); i++) {
    const pb_setting value = pb_options_setting(options, i, page->arena);
    const bool is_off = value.kind == PB_SETTING_SWITCH && !value.integer;
    if (!pb_options_take(options, info) || !pb_options_given(options, info->name) || is_off)
      continue;
    if (strcmp(info->name, "spec") == 0) continue;  // its options are spelt out
    pb_markup(page, " --%s", info->name);
    if (value.kind == PB_SETTING_TEXT) write_word(page, pb_or_empty(value.text));
    if (value.kind == PB_SETTING_INTEGER) fprintf(page->out, " %" PRId64, value.integer);
    if (value.kind == PB_SETTING_REAL) fprintf(page->out, " %.15g", value.real);
  }
}

void pb_html_record(const pb_page *page) {
  const pb_result *result = page->result;
  pb_markup(page, "<dl>\n<dt>Command</dt><dd><code>");
  write_command(page);
  pb_markup(page,
            "</code></dd>\n<dt>Version</dt><dd>Paribus %s, on %s</dd>\n<dt>Seed</dt><dd>%s</dd>\n"
            "<dt>Input hash</dt><dd><code>%s</code></dd>\n</dl>\n",
            pb_version(), result->device, PB_PHRASE(page->arena, "%" PRIu64, result->options.seed),
            result->input_hash);
}
