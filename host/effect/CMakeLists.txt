paribus_part(effect
  SOURCES bootstrap.c budget.c estimate.c estimators.c refusals.c sandwich.c slopes.c summary.c
    wave.c wave_check.c wave_exact.c wave_start.c wave_step.c
  USES pb_fit pb_inference)
