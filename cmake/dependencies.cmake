find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)

# paribus_find(name header library) makes the target deps::<name>. Without `library` it is
# header-only. Several of these ship no CMake or pkg-config file.
function(paribus_find name header)
  add_library(deps::${name} INTERFACE IMPORTED)
  find_path(${name}_INCLUDE ${header} PATH_SUFFIXES ${name} lib${name} REQUIRED)
  target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE})
  if(ARGN)
    find_library(${name}_LIBRARY ${ARGN} REQUIRED)
    target_link_libraries(deps::${name} INTERFACE ${${name}_LIBRARY})
  endif()
endfunction()

paribus_find(openblas cblas.h openblas)
paribus_find(random123 Random123/philox.h)
paribus_find(csv csv.h csv)
paribus_find(deflate libdeflate.h deflate)
paribus_find(lzf lzf.h lzf)
paribus_find(xxhash xxhash.h xxhash)
paribus_find(jansson jansson.h jansson)
