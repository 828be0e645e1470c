#include <ctype.h>
#include <stdarg.h>

#include "host/report/html/html.h"

static void escape(const pb_page *page, const char *text, bool sets_minus) {
  static const char *const entities[128] = {
      ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;"};
  char *copy = pb_arena_print(page->arena, "%s", text);
  if (!copy) return;
  pb_text_make_printable(copy);
  if (sets_minus && strcmp(copy, "-") == 0) {
    fputs("–", page->out);
    return;
  }
  for (const char *at = copy; *at; at++) {
    const unsigned char byte = (unsigned char)*at;
    const bool opens = at == copy || at[-1] == ' ' || at[-1] == '(';
    if (byte < 128 && entities[byte]) {
      fputs(entities[byte], page->out);
    } else if (sets_minus && byte == '-' && opens && isdigit((unsigned char)at[1])) {
      fputs("−", page->out);
    } else {
      fputc(byte, page->out);
    }
  }
}

void pb_verbatim(const pb_page *page, const char *text) {
  escape(page, text, false);
}

void pb_markup(const pb_page *page, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  for (; *format; format++) {
    if (*format != '%' || *++format == '%') {
      fputc(*format, page->out);
    } else if (*format == 's') {
      escape(page, pb_or_empty(va_arg(arguments, const char *)), true);
    } else if (*format == 'd') {
      fprintf(page->out, "%d", va_arg(arguments, int));
    } else {
      fprintf(page->out, "%g", round(10 * va_arg(arguments, double)) / 10);
    }
  }
  va_end(arguments);
}

void pb_html_footnotes(const pb_page *page, const pb_footnotes *footnotes) {
  for (int i = 0; i < footnotes->count; i++)
    pb_markup(page, "<br><sup>%d</sup> %s", i + 1, footnotes->texts[i]);
}

const char *pb_caption_place(const pb_page *page, const char *place) {
  return pb_or_empty(PB_CLAUSE(page, place, ": %s", place));
}

const char *pb_capitalised(const pb_page *page, const char *words) {
  return *words ? PB_PHRASE(page->arena, "%c%s", *words - 'a' + 'A', words + 1) : words;
}

const char *pb_effective_words(const pb_page *page, const pb_arm_report *arm) {
  if (arm->rows == PB_HIDDEN) return PB_HIDDEN_MARK;
  return arm->effective_rows >= 100 ? pb_page_count(page, llround(arm->effective_rows))
                                    : pb_page_number(page, arm->effective_rows, 1);
}

const char *pb_count_and_share(const pb_page *page, int64_t count, int64_t of) {
  if (count <= 0 || of <= 0) return pb_page_count(page, count);
  return PB_PHRASE(page->arena, "%s (%s)", pb_page_count(page, count),
                   pb_page_percent(page, (double)count / (double)of));
}
