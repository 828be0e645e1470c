// A long table of (row id, covariate id, value), joined to the patients, as a sparse block.
#ifndef PB_TABLE_LONG_LONG_H
#define PB_TABLE_LONG_LONG_H

#include "host/table/hdf5/writer.h"

typedef struct pb_long_table pb_long_table;

// Reads the tables that the patients' options name, and describes the block in `slot`, whose
// strings last until the close. Close `*self` even after a failure.
pb_status pb_long_open(pb_table *patients, const char *output, pb_long_table **self, pb_slot *slot,
                       pb_error *error);
void pb_long_close(pb_long_table *self);

pb_status pb_long_write(pb_long_table *self, const pb_writer *writer, const pb_slot *slot,
                        pb_error *error);

#endif
