paribus_part(learn SOURCES learners.c lesson.c patients.c USES pb_cohort pb_options pb_cpu deps::openblas OpenMP::OpenMP_C)
add_subdirectory(network)

if(TARGET deps::xgboost)
  target_sources(pb_learn PRIVATE trees/ensemble.c trees/trees.c trees/xgboost.c)
  target_link_libraries(pb_learn PUBLIC deps::xgboost ${CMAKE_DL_LIBS})
else()
  target_sources(pb_learn PRIVATE trees/absent.c)
endif()
