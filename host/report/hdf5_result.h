// A result as an HDF5 file: the attribute `format`, /json, /replicates and perhaps /weights.
#ifndef PB_REPORT_HDF5_RESULT_H
#define PB_REPORT_HDF5_RESULT_H

#include "host/result/result.h"

// Writes into the empty file `path`. Returns 0 or an errno value.
int pb_write_hdf5_result(const char *path, const pb_result *result, const char *json);

#endif
