paribus_part(design
  SOURCES arms.c censoring.c census.c clusters.c covariates.c design.c evaluate.c expression.c
    fields.c formula.c gaps.c identifiers.c levels.c matrices.c outcomes.c quantiles.c roles.c
    rows.c set.c source.c spline.c survey.c terms.c tokens.c variables.c
    nonzeros.c runs.c spared.c newcomers.c exits.c follow_up.c knots.c
  USES pb_table pb_options pb_system deps::xxhash OpenMP::OpenMP_C)
