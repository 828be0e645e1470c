# Conda's compiler takes conda's headers and libraries, and cannot mix them with the system's.
string(FIND "${CMAKE_C_COMPILER}" "$ENV{CONDA_PREFIX}/" conda_at)
if(DEFINED ENV{CONDA_PREFIX} AND conda_at EQUAL 0)
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  list(APPEND CMAKE_IGNORE_PATH /usr/include /usr/local/include)
endif()

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)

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

# Random123 is a few headers, which conda does not package.
find_path(random123_INCLUDE Random123/philox.h)
if(NOT random123_INCLUDE)
  include(FetchContent)
  FetchContent_Declare(random123
    URL https://github.com/DEShawResearch/random123/archive/refs/tags/v1.14.0.tar.gz
    URL_HASH SHA256=effafd8656b18030b2a5b995cd3650c51a7c45052e6e1c21e48b9fa7a59d926e)
  FetchContent_MakeAvailable(random123)
  set(random123_INCLUDE ${random123_SOURCE_DIR}/include)
endif()

paribus_find(openblas cblas.h openblas)
paribus_find(random123 Random123/philox.h)
paribus_find(deflate libdeflate.h deflate)
paribus_find(lzf lzf.h lzf)
paribus_find(xxhash xxhash.h xxhash)
paribus_find(jansson jansson.h jansson)
paribus_find(utf8proc utf8proc.h utf8proc)

option(PARIBUS_READSTAT "Read SAS, Stata and SPSS files, if ReadStat is installed" ON)
find_path(readstat_INCLUDE readstat.h)
if(PARIBUS_READSTAT AND readstat_INCLUDE)
  paribus_find(readstat readstat.h readstat)
else()
  message(STATUS "Without ReadStat: SAS, Stata and SPSS files will be refused")
endif()

# Only its header: the library is loaded when trees are asked for.
option(PARIBUS_XGBOOST "Offer forests and boosting, if XGBoost is installed" ON)
find_path(xgboost_INCLUDE xgboost/c_api.h)
if(PARIBUS_XGBOOST AND xgboost_INCLUDE)
  paribus_find(xgboost xgboost/c_api.h)
else()
  message(STATUS "Without XGBoost: forest and boosting will be refused")
endif()

if(PARIBUS_MPI)
  find_package(MPI COMPONENTS C)
endif()
if(NOT TARGET MPI::MPI_C)
  message(STATUS "Without MPI: paribus-mpi will not be built")
endif()

if(PARIBUS_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(PARIBUS_CUDA AND CMAKE_CUDA_COMPILER)
  # Cards between these run the nearest code below, and newer ones compile the last one's PTX.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "CUDA architectures")
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  set(PARIBUS_WITH_CUDA ON)
endif()
