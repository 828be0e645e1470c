// What --help prints.
#ifndef PB_CLI_HELP_H
#define PB_CLI_HELP_H

#include <stdio.h>

#include "host/cli/commands.h"

void pb_print_overview(FILE *out);
void pb_print_help(FILE *out, const pb_command_info *command);

#endif
