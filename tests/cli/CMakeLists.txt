paribus_test(report
  SOURCES report_test.cc settings_test.cc ${PROJECT_SOURCE_DIR}/host/cli/progress.c
  USES pb_report)

paribus_test(program SOURCES program_test.cc USES libparibus deps::jansson HDF5::HDF5
  ${CMAKE_DL_LIBS})
target_compile_definitions(test-program PRIVATE PARIBUS_PROGRAM="$<TARGET_FILE:paribus>")
add_dependencies(test-program paribus)
