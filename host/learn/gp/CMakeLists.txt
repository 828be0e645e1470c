target_sources(pb_learn PRIVATE
  basis.c climb.c evidence.c gp.c kernel.c posterior.c predict.c rows.c search.c)
