// Chooses the kernel's settings: the most probable ones, given the marginal likelihood.
#ifndef PB_GP_SEARCH_H
#define PB_GP_SEARCH_H

#include "host/learn/gp/rows.h"

// The likelihood is that of a sample, in independent blocks.
enum { PB_GP_SEARCH_ROWS = 8192, PB_GP_BLOCK_ROWS = 256 };

// A larger cohort can show finer detail, so its search ends on blocks of this many rows.
int64_t pb_gp_last_block_rows(int64_t rows);

// Fills settings[kernel.setting_count], and leaves the kernel set to them.
pb_status pb_gp_search(pb_gp_kernel *kernel, const pb_gp_rows *rows, const pb_lesson *lesson,
                       double *settings, pb_error *error);

#endif
