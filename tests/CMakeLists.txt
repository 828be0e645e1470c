enable_language(CXX)
find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "GoogleTest was not found: building without the tests")
  return()
endif()

# The headers of GoogleTest and the standard library cost more than the tests, so a program's files
# are compiled and linted together. Their local names must therefore differ.
function(paribus_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
endfunction()
configure_file(.clang-tidy .clang-tidy COPYONLY)

# paribus_test(name SOURCES ... USES ... [SHARDS n]) makes the program test-<name>, which CTest runs
# in that many parts.
function(paribus_test name)
  cmake_parse_arguments(test "" "SHARDS" "SOURCES;USES" ${ARGN})
  add_executable(test-${name} ${test_SOURCES})
  target_link_libraries(test-${name} PRIVATE ${test_USES} GTest::gmock GTest::gtest_main)
  # Test code is quick to compile; the code under test is optimised, and sanitized.
  target_compile_options(test-${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0>")
  paribus_unite(test-${name})
  if(NOT test_SHARDS)
    add_test(NAME ${name} COMMAND test-${name})
    return()
  endif()
  math(EXPR last "${test_SHARDS} - 1")
  # The reference frees and takes long vectors at every step, which malloc must not unmap.
  set(heap MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TOP_PAD_=67108864)
  foreach(shard RANGE ${last})
    add_test(NAME ${name}-${shard} COMMAND test-${name})
    set_tests_properties(${name}-${shard} PROPERTIES COST 50
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${test_SHARDS};GTEST_SHARD_INDEX=${shard};${heap}")
  endforeach()
endfunction()

foreach(folder support table design inference cli reference emulator engine fuzz install python)
  add_subdirectory(${folder})
endforeach()
# The emulated kernels are C++, and no test code.
target_compile_options(emulated_backend PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${sanitizer_flags}>")
