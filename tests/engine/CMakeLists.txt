# The shipped CUDA sources, compiled for the processor over the emulator.
get_property(cuda_sources GLOBAL PROPERTY PARIBUS_CUDA_SOURCES)
add_library(emulated_backend STATIC)
foreach(source ${cuda_sources})
  if(source MATCHES "\\.cu$")
    get_filename_component(name ${source} NAME_WE)
    file(CONFIGURE OUTPUT ${name}.cc CONTENT "#include \"${source}\"\n")
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  endif()
  target_sources(emulated_backend PRIVATE ${source})
endforeach()
target_link_libraries(emulated_backend PUBLIC cuda_emulator pb_base OpenMP::OpenMP_C)

paribus_test(engine
  SOURCES accuracy_test.cc cohorts.cc contract_test.cc device_test.cc diagnostics_test.cc
    cate_test.cc events_test.cc gp_test.cc hard_inputs_test.cc instrument_test.cc multiply_test.cc
    network_test.cc options_test.cc penalty_test.cc properties_test.cc resampling_test.cc
    saved_test.cc studies.cc team_test.cc units_test.cc block_weights.c
  USES pb_effect pb_report emulated_backend test_reference HDF5::HDF5
  SHARDS 5)
target_compile_options(test-engine PRIVATE -O1 -fopenmp)
# clang-tidy finds its flags only if it is compiled by itself.
set_source_files_properties(block_weights.c PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
