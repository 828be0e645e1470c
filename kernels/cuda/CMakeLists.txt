# The tests compile these same files for the processor.
set(sources backend.c double_pass.c float_pass.c gpu.c multiply.c segment.c transfer.c transpose.c
  exits.cu expand.cu finish.cu fused.cu reduce.cu rows.cu shares.cu wide.cu)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY PARIBUS_CUDA_SOURCES ${sources})

if(NOT PARIBUS_WITH_CUDA)
  return()
endif()

# A module, since a linked cuBLAS would have to be present before the program could start.
add_library(paribus-cuda MODULE ${sources})
target_link_libraries(paribus-cuda PRIVATE
  pb_base deps::random123 OpenMP::OpenMP_C CUDA::cublas CUDA::cudart_static)
target_link_options(paribus-cuda PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(paribus-cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
set(cuda_flags -lineinfo -Xptxas=--warn-on-spills)
if(PARIBUS_WERROR)
  list(APPEND cuda_flags -Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(paribus-cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
