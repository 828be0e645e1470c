// The last step of a run, and all of a merge: intervals from the dossiers and the ledger.
#ifndef PB_EFFECT_CONCLUSION_H
#define PB_EFFECT_CONCLUSION_H

#include "host/result/result.h"

pb_status pb_conclude(pb_result *result, pb_error *error);

// events/bands.c. Once the ledger is read, and once the effects are inferred. Check the arenas
// afterwards.
void pb_find_bands(pb_result *result, pb_arena *scratch);
void pb_explain_unknown_risks(pb_result *result);

#endif
