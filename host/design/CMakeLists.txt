paribus_part(design
  SOURCES census.c design.c evaluate.c expression.c formula.c identifiers.c levels.c matrices.c
    quantiles.c roles.c set.c source.c spline.c survey.c tokens.c variables.c
  USES pb_table pb_options pb_system deps::xxhash OpenMP::OpenMP_C)
