add_library(cuda_emulator STATIC cublas.cc device.cc fibre.cc memory.cc streams.cc threads.cc)
target_include_directories(cuda_emulator PUBLIC include)
target_link_libraries(cuda_emulator PUBLIC deps::random123 deps::openblas Threads::Threads)
# -iquote is searched before every -I, so the shadows win over the project's own headers.
target_compile_options(cuda_emulator
  PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR}/include -Wno-unknown-pragmas -fno-strict-aliasing
  PRIVATE -O2 -fno-semantic-interposition)
paribus_unite(cuda_emulator)
set_source_files_properties(fibre.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS $<$<BOOL:${PARIBUS_SANITIZE}>:PB_SANITIZE>)

paribus_test(emulator SOURCES runtime_test.cc threads_test.cc USES cuda_emulator)
