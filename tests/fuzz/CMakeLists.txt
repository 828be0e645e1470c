add_library(workshop STATIC workshop.c)
target_link_libraries(workshop PUBLIC deps::jansson deps::xxhash)
add_library(fuzz_targets STATIC targets.c words.c tables.c matrices.c parcels.c)
target_link_libraries(fuzz_targets PUBLIC workshop pb_effect)

add_executable(test-corpus replay.c)
target_link_libraries(test-corpus PRIVATE fuzz_targets)
add_test(NAME corpus COMMAND test-corpus ${CMAKE_CURRENT_SOURCE_DIR}/corpus)

# scripts/fuzz builds this, with clang.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
if(PARIBUS_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  foreach(part text options table design result saved effect inference diagnostics report)
    target_compile_options(pb_${part} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # Tracing comparisons takes a third of the time, and guides the search only among options' bounds.
  foreach(part text table design result saved effect inference diagnostics report)
    target_compile_options(pb_${part} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endforeach()
  # For the report of the lines that are reached.
  foreach(part options table design saved)
    target_compile_options(pb_${part} PRIVATE -fprofile-instr-generate -fcoverage-mapping)
    target_link_options(pb_${part} INTERFACE -fprofile-instr-generate)
  endforeach()
endif()

add_executable(test-faults faults.c injector.c)
target_link_libraries(test-faults PRIVATE workshop program ${CMAKE_DL_LIBS})
# The leak checker knows the loader by its calls, so the stand-ins must end in jumps.
set_source_files_properties(injector.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2")
set_target_properties(test-faults PROPERTIES ENABLE_EXPORTS ON)
if(TARGET deps::xgboost)
  target_compile_definitions(test-faults PRIVATE PB_WITH_XGBOOST)
endif()
add_test(NAME faults-estimate COMMAND test-faults 1/60 "estimate --spec")
add_test(NAME faults-convert COMMAND test-faults 1/10 convert)
add_test(NAME faults-learner COMMAND test-faults 1/40 "learner gp")
