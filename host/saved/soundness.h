// A checksum finds damage, but not a file that some other program has edited and sealed again.
#ifndef PB_SAVED_SOUNDNESS_H
#define PB_SAVED_SOUNDNESS_H

#include "host/result/result.h"

// Whether the parts of a restored result fit each other and its options, as the reports rely on.
// pb_restore has checked each field's own range.
bool pb_is_sound(const pb_result *result);

#endif
