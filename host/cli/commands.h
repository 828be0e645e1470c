// The program's commands, and a command line once it is parsed.
#ifndef PB_CLI_COMMANDS_H
#define PB_CLI_COMMANDS_H

#include "paribus/paribus.h"

enum { PB_ONE_OR_MORE = -1 };

// The options that the program handles itself: where results go.
enum { PB_JSON_FILE, PB_HDF5_FILE, PB_REPORT_FILE, PB_CATE_FILE, PB_RESULT_FILES };

typedef struct pb_request {
  const char **operands;
  int operand_count;
  const char *files[PB_RESULT_FILES];
  bool saves_weights;
  pb_options *options;
  bool leads;  // this rank writes and prints
} pb_request;

typedef struct pb_command_info {
  const char *name;
  const char *operands;  // as --help shows them
  int operand_count;     // or PB_ONE_OR_MORE
  unsigned options;      // its pb_command, or 0 if it takes no option
  const char *summary;
  const char *detail;
  const char *example;
  // Leaves in `*text` what is to be printed, also when it fails after a part of its work.
  pb_status (*run)(const pb_request *request, char **text, pb_error *error);
} pb_command_info;

// Ended by one with no name.
extern const pb_command_info pb_commands[];

// The library's options, then the program's own in the order of `files`; NULL past the last.
const pb_option_info *pb_any_option_at(int64_t index);

// Whether every rank takes part. Rank 0 runs the other commands alone.
bool pb_is_shared(const pb_command_info *command);

// Finds, before the work, whether its results could not be written.
pb_status pb_check_request(const pb_command_info *command, const pb_request *request,
                           pb_error *error);

// Stores an option's value in the request.
pb_status pb_request_set(pb_request *request, const pb_option_info *option, const char *value,
                         pb_error *error);

#endif
