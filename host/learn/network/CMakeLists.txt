target_sources(pb_learn PRIVATE batch.c course.c distance.c inputs.c layout.c learners.c model.c
  objective.c trainee.c trial.c)
