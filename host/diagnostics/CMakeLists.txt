paribus_part(diagnostics
  SOURCES appraisal.c balance.c calibration.c controls.c distance.c examination.c overlap.c
    pooling.c profile.c saved_rows.c sensitivity.c sheet.c verdict.c weights.c
  USES pb_cohort pb_inference pb_result deps::openblas)
