paribus_part(cpu
  SOURCES backend.c exit_span.c multiply.c scratch.c tile.c weigher.c
  USES pb_base deps::random123 OpenMP::OpenMP_C)

# See vector_kernels.h.
function(add_instruction_set name)
  add_library(kernels_${name} OBJECT
    double_pass.c float_pass.c multiply_panel.c strips.c tile_products.c weigh.c)
  target_compile_definitions(kernels_${name} PRIVATE PB_INSTRUCTION_SET=${name})
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(kernels_${name} PRIVATE deps::random123)
  target_sources(pb_cpu PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
    -mprefer-vector-width=512)
endif()
