// Fills the template's slots.
#include "host/report/html/html.h"

static const unsigned char frame[] = {
#include "template.inc"
    0};

static const struct {
  const char *name;
  void (*write)(const pb_page *page);
} slots[] = {
    {"{{variation}}", pb_html_variation},
    {"{{title}}", pb_html_title},
    {"{{answer}}", pb_html_answer},
    {"{{effects}}", pb_html_effects},
    {"{{rows}}", pb_html_rows},
    {"{{curves}}", pb_html_curves},
    {"{{balance}}", pb_html_balance},
    {"{{overlap}}", pb_html_overlap},
    {"{{robustness}}", pb_html_robustness},
    {"{{methods}}", pb_html_methods},
    {"{{notes}}", pb_html_notes},
    {"{{record}}", pb_html_record},
    {"{{controls}}", pb_html_controls},
};

// Returns how much of the template it took.
static size_t write_next(const pb_page *page, const char *rest) {
  for (size_t k = 0; k < sizeof slots / sizeof *slots; k++) {
    const size_t length = strlen(slots[k].name);
    if (strncmp(rest, slots[k].name, length) != 0) continue;
    slots[k].write(page);
    return length;
  }
  fputc(*rest, page->out);
  return 1;
}

static void write_document(const pb_page *page) {
  for (const char *rest = (const char *)frame; *rest;) rest += write_next(page, rest);
}

pb_status pb_result_html(const pb_result *result, char **html, pb_error *error) {
  return pb_render(result, true, write_document, html, error);
}
