paribus_part(cohort
  SOURCES cohort.c devices.c draws.c pack.c resampling.c row_pass.c row_weights.c store.c
  USES pb_design pb_system pb_cpu Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET paribus-cuda)
  target_compile_definitions(pb_cohort PRIVATE PB_WITH_CUDA)
endif()
