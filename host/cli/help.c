#include "host/cli/help.h"

#include <string.h>

enum { PAGE_COLUMNS = 100, HELP_COLUMN = 28 };

// Continues a line that has reached `column`, and starts further lines at `indent`.
static void print_wrapped(FILE *out, const char *text, int column, int indent) {
  while (*text) {
    const int length = (int)strcspn(text, " ");
    if (column + 1 + length > PAGE_COLUMNS) {
      fputc('\n', out);
      column = 0;
    }
    const int spaces = column <= indent ? indent - column : 1;
    column += fprintf(out, "%*s%.*s", spaces, "", length, text);
    text += length + (text[length] == ' ');
  }
  fputc('\n', out);
}

static void print_option(FILE *out, const pb_option_info *option) {
  int column = fprintf(out, "  --%s %s", option->name, option->value ? option->value : "");
  if (column >= HELP_COLUMN) column += fprintf(out, " ");
  char text[512];
  if (option->fallback && option->value) {
    (void)snprintf(text, sizeof text, "%s (default: %s)", option->help, option->fallback);
  } else {
    (void)snprintf(text, sizeof text, "%s", option->help);
  }
  print_wrapped(out, text, column, HELP_COLUMN);
}

void pb_print_overview(FILE *out) {
  fputs(
      "Paribus estimates treatment effects from observational cohorts.\n\n"
      "Usage: paribus COMMAND [OPTIONS]\n\n",
      out);
  for (const pb_command_info *command = pb_commands; command->name; command++) {
    const int column = fprintf(out, "  %s %s", command->name, command->operands);
    print_wrapped(out, command->summary, column, HELP_COLUMN);
  }
  fprintf(
      out,
      "\nExample:\n  %s\n\n"
      "`paribus COMMAND --help` lists a command's options; `paribus --version` gives the version.\n"
      "Exit status: 0 done; 2 bad usage or input; 3 these data cannot give this estimate;\n"
      "4 out of memory, disk or device; 5 the diagnostics failed, with --gate.\n",
      pb_commands[0].example);
}

void pb_print_help(FILE *out, const pb_command_info *command) {
  fprintf(out, "Usage: paribus %s%s%s%s\n\n", command->name, command->operand_count ? " " : "",
          command->operands, command->options ? " [OPTIONS]" : "");
  print_wrapped(out, command->detail, 0, 0);
  fprintf(out, "\nExample:\n  %s\n", command->example);
  const char *topic = NULL;
  const pb_option_info *option = NULL;
  for (int64_t i = 0; (option = pb_any_option_at(i)); i++) {
    if (!(option->commands & command->options)) continue;
    if (!topic || strcmp(topic, option->topic) != 0) fprintf(out, "\n%s:\n", option->topic);
    topic = option->topic;
    print_option(out, option);
  }
}
