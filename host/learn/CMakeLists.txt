paribus_part(learn SOURCES deal.c learners.c lesson.c patients.c scales.c
  USES pb_fit pb_result pb_cpu deps::openblas deps::xxhash OpenMP::OpenMP_C)
add_subdirectory(gp)
add_subdirectory(network)

if(TARGET deps::xgboost)
  target_sources(pb_learn PRIVATE trees/boosting.c trees/ensemble.c trees/forest.c trees/index.c
    trees/nursery.c trees/trees.c trees/xgboost.c)
  target_link_libraries(pb_learn PUBLIC deps::xgboost ${CMAKE_DL_LIBS})
else()
  target_sources(pb_learn PRIVATE trees/absent.c)
endif()
