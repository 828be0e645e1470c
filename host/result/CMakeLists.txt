paribus_part(result SOURCES ledger.c result.c USES pb_cohort pb_inference)
