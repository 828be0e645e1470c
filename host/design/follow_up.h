// The columns that say when and why each outcome's follow-up ends.
#ifndef PB_DESIGN_FOLLOW_UP_H
#define PB_DESIGN_FOLLOW_UP_H

#include "host/design/evaluator.h"
#include "kernels/math/exits.h"

typedef struct pb_follow_up {
  const pb_role *flag;  // the outcome; its codes are 0, 1, and 2 for a competing level
  pb_role time;
  pb_role competing;  // its `option` is NULL unless a column flags competing events
  int64_t exit_vector;
} pb_follow_up;

// A block's cells of those columns.
typedef struct pb_endings {
  const pb_follow_up *roles;
  const double *flags;
  const double *times;
  const double *competing;  // the flags again, unless it has a column
  double horizon;
} pb_endings;

static inline const double *pb_role_cells(const pb_source_block *block, const pb_role *role) {
  return pb_source_vector(block, block->source->vector_of[role->column]);
}

static inline pb_endings pb_block_endings(const pb_source_block *block, const pb_follow_up *roles,
                                          double horizon) {
  return (pb_endings){
      roles, pb_role_cells(block, roles->flag), pb_role_cells(block, &roles->time),
      pb_role_cells(block, roles->competing.option ? &roles->competing : roles->flag), horizon};
}

static inline bool pb_has_ending(const pb_endings *rows, int64_t i) {
  return !isnan(rows->flags[i]) && !isnan(rows->times[i]) && !isnan(rows->competing[i]);
}

// A column in single precision has the horizon only as nearly as it can.
static inline double pb_ending_time(const pb_endings *rows, int64_t i) {
  return rows->times[i] == (float)rows->horizon ? rows->horizon : rows->times[i];
}

static inline double pb_flag_code(const pb_role *role, double cell) {
  return role->recoded ? pb_role_code(role, cell) : cell;
}

static inline pb_cause pb_ending_cause(const pb_endings *rows, int64_t i) {
  const double code = pb_flag_code(rows->roles->flag, rows->flags[i]);
  const bool competes = rows->roles->competing.option
                            ? pb_flag_code(&rows->roles->competing, rows->competing[i]) == 1
                            : code == 2;
  const bool is_seen = pb_ending_time(rows, i) <= rows->horizon;
  const int is_event = is_seen & (code == 1);
  const int is_competing = is_seen & competes & !is_event;
  return (pb_cause)(PB_CENSORED - (PB_CENSORED - PB_EVENT) * is_event -
                    (PB_CENSORED - PB_COMPETING) * is_competing);
}

// follow_up.c. `columns` is work space for pb_find_columns.
pb_status pb_follow_up_find(pb_design_state *state, int64_t *columns);
pb_status pb_follow_up_survey(pb_design_state *state);
// Codes any competing flag. If --competing names a level, it codes and sets the outcome too.
pb_status pb_follow_up_code(pb_design_state *state, int64_t outcome, pb_outcome *coded);
bool pb_follow_up_reads(const pb_design_state *state, int64_t outcome, int64_t vector);

// knots.c. After the flags are coded. It also gives each outcome the gaps of all its columns.
pb_status pb_knots_find(pb_design_state *state, pb_design *design);

// exits.c. The first drops the rows that have no outcome whole.
void pb_drop_untimed(const pb_evaluator *e);
pb_status pb_code_exits(const pb_evaluator *e, pb_error *error);

#endif
