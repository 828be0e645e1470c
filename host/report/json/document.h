// A result as JSON.
#ifndef PB_REPORT_JSON_DOCUMENT_H
#define PB_REPORT_JSON_DOCUMENT_H

#include "host/result/result.h"

// Of a result from pb_shown_result. The caller frees it; NULL when out of memory.
char *pb_shown_json(const pb_result *shown);

#endif
