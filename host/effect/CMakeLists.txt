paribus_part(effect
  SOURCES bootstrap.c budget.c conclusion.c cuts.c dossiers.c estimate.c estimators.c examine.c
    gradients.c influence.c launch.c merge.c penalties.c plan.c quantities.c refusals.c resume.c
    riders.c strata.c summary.c tally.c
    wave.c wave_check.c wave_exact.c wave_record.c wave_start.c wave_step.c
    cate/cate.c cate/flexible.c cate/regression.c cate/regression_folds.c cate/variation.c
    events/bands.c events/curves.c events/full_sample.c events/plan.c events/replicates.c
    events/sandwich.c events/slopes.c
    learned/learned.c learned/overlap.c learned/plan.c
  USES pb_learn pb_diagnostics pb_fit pb_inference pb_report pb_saved)
