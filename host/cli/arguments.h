// Reading the command line.
#ifndef PB_CLI_ARGUMENTS_H
#define PB_CLI_ARGUMENTS_H

#include "host/cli/commands.h"

pb_status pb_find_command(const char *word, const pb_command_info **command, pb_error *error);

// `words` follow the command's name, and end with NULL.
pb_status pb_parse_arguments(const pb_command_info *command, char **words, pb_request *request,
                             pb_error *error);

#endif
