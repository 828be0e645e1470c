if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# The library looks for the CUDA module in its own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE PB_VERSION="${PROJECT_VERSION}")

# Fused multiply-adds are written out, so that a formula rounds alike wherever it is compiled.
set(host_flags -Wall -Wextra -Wshadow -Wno-format-truncation
  -ffp-contract=off -fopenmp-simd -fno-math-errno -fno-trapping-math)
if(PARIBUS_WERROR)
  list(APPEND host_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>")
# The tests' C++ is compiled as in any other build, so a compiler cache can supply it.
if(PARIBUS_SANITIZE)
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1 -UNDEBUG)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizer_flags}>")
  add_link_options(-fsanitize=address,undefined)
endif()

# paribus_part(name SOURCES ... USES ...) makes the static library pb_<name>.
function(paribus_part name)
  cmake_parse_arguments(part "" "" "SOURCES;USES" ${ARGN})
  add_library(pb_${name} STATIC ${part_SOURCES})
  target_link_libraries(pb_${name} PUBLIC ${part_USES} m)
  set_property(GLOBAL APPEND PROPERTY PARIBUS_PARTS pb_${name})
endfunction()
