// Not getopt_long, which accepts any unambiguous prefix: a script's --propensity would mean
// --propensity-terms today and something else once that option exists.
#include "host/cli/arguments.h"

#include <string.h>

#include "host/text/spelling.h"
#include "kernels/base/status.h"

typedef struct guess {
  const char *word;
  const char *nearest;
  int distance;
} guess;

// A name is a fair guess if at most half of it has to change.
static void consider(guess *best, const char *name) {
  const int distance = pb_spelling_distance(best->word, name);
  if (2 * distance > (int)strlen(name) || (best->nearest && distance >= best->distance)) return;
  *best = (guess){best->word, name, distance};
}

pb_status pb_find_command(const char *word, const pb_command_info **command, pb_error *error) {
  guess best = {.word = word};
  for (*command = pb_commands; (*command)->name; (*command)++) {
    if (strcmp((*command)->name, word) == 0) return PB_OK;
    consider(&best, (*command)->name);
  }
  if (best.nearest) {
    return PB_FAIL(error, PB_BAD_INPUT, "there is no command '%.100s'; did you mean %s?", word,
                   best.nearest);
  }
  return PB_FAIL(error, PB_BAD_INPUT, "there is no command '%.100s'; `paribus --help` lists them",
                 word);
}

// `word` is --name or --name=value.
static pb_status find_option(const pb_command_info *command, const char *word,
                             const pb_option_info **option, pb_error *error) {
  char typed[100];
  (void)snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
  guess best = {.word = typed + strspn(typed, "-")};
  bool is_known = false;
  for (int64_t i = 0; (*option = pb_any_option_at(i)); i++) {
    const bool offered = (*option)->commands & command->options;
    if (best.word == typed + 2 && strcmp((*option)->name, best.word) == 0) {
      if (offered) return PB_OK;
      is_known = true;
    }
    if (offered) consider(&best, (*option)->name);
  }
  if (is_known) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is not an option of %s; see `paribus %s --help`", typed,
                   command->name, command->name);
  }
  if (best.nearest) {
    return PB_FAIL(error, PB_BAD_INPUT, "there is no option %s; did you mean --%s?", typed,
                   best.nearest);
  }
  return PB_FAIL(error, PB_BAD_INPUT, "there is no option %s; see `paribus %s --help`", typed,
                 command->name);
}

// Moves `*at` on to the option's value, if that is a word of its own.
static pb_status parse_option(const pb_command_info *command, char ***at, pb_request *request,
                              pb_error *error) {
  const pb_option_info *option = NULL;
  PB_TRY(find_option(command, **at, &option, error));
  const char *equals = strchr(**at, '=');
  if (equals) return pb_request_set(request, option, equals + 1, error);
  if (!option->value) return pb_request_set(request, option, "true", error);
  const char *value = *++*at;
  if (!value || strncmp(value, "--", 2) == 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "--%s needs a value: --%s %s", option->name, option->name,
                   option->value);
  }
  return pb_request_set(request, option, value, error);
}

pb_status pb_parse_arguments(const pb_command_info *command, char **words, pb_request *request,
                             pb_error *error) {
  const bool takes_any = command->operand_count == PB_ONE_OR_MORE;
  bool options_ended = false;
  for (; *words; words++) {
    const char *word = *words;
    if (!options_ended && strcmp(word, "--") == 0) {
      options_ended = true;
    } else if (!options_ended && word[0] == '-' && word[1]) {
      PB_TRY(parse_option(command, &words, request, error));
    } else if (takes_any || request->operand_count < command->operand_count) {
      request->operands[request->operand_count++] = word;
    } else {
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s does not expect '%.100s'; put quotes around a value that holds spaces",
                     command->name, word);
    }
  }
  const char *data = pb_options_text(request->options, "data");
  if (request->operand_count == 0 && data) request->operands[request->operand_count++] = data;
  if (request->operand_count >= (takes_any ? 1 : command->operand_count)) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s needs %s, as in\n  %s", command->name, command->operands,
                 command->example);
}
