paribus_part(fit
  SOURCES basis.c cases.c cholesky.c full_sample.c newton.c rare_formulas.c rare_rows.c rare_search.c rare_step.c refit.c
    lasso/columns.c lasso/core.c lasso/descent.c lasso/folds.c lasso/free_basis.c lasso/lasso.c
    lasso/penalised.c lasso/replicate.c lasso/step.c lasso/sums.c
  USES pb_cohort deps::openblas)
