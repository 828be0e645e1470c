# What `cmake --install` and CPack deliver. A wheel holds the components `runtime` and `cuda`.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Installed files find each other by relative paths, so a prefix can be moved.
file(RELATIVE_PATH program_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(paribus PROPERTIES INSTALL_RPATH $ORIGIN/${program_to_library})
# Clusters keep dependencies in modules and conda environments, where the loader does not look.
set_target_properties(libparibus PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  # From a wheel, this leads to the XGBoost that pip installs.
  set_target_properties(libparibus PROPERTIES INSTALL_RPATH $ORIGIN/../../xgboost/lib)
endif()

install(TARGETS paribus COMPONENT runtime)
install(TARGETS libparibus EXPORT paribus
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
add_custom_target(runtime DEPENDS paribus)

if(TARGET paribus-cuda)
  # From a wheel, these lead to the cuBLAS that pip installs for CUDA 13 and 12.
  set_target_properties(paribus-cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cublas/lib")
  install(TARGETS paribus-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
  add_dependencies(runtime paribus-cuda)
endif()

if(TARGET paribus-mpi)
  set_target_properties(paribus-mpi PROPERTIES INSTALL_RPATH $ORIGIN/${program_to_library}
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS paribus-mpi COMPONENT mpi)
endif()

# ---- For programs that use the library ----

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(DIRECTORY include/paribus TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/paribus)
install(EXPORT paribus FILE paribus-config.cmake NAMESPACE paribus:: DESTINATION ${package_folder})
write_basic_package_version_file(paribus-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/paribus-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/paribus.pc.in paribus.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/paribus.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- The manual ----

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME manual)
add_custom_command(OUTPUT paribus.1 DEPENDS paribus cmake/manual.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:paribus> -DVERSION=${PROJECT_VERSION}
    -DSUMMARY=${PROJECT_DESCRIPTION} -DOUTPUT=paribus.1 -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake)
add_custom_target(manual ALL DEPENDS paribus.1)
install(FILES ${PROJECT_BINARY_DIR}/paribus.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

# ---- Debian packages ----

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Paribus project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Fits propensity and outcome models, and refits them in every bootstrap replicate.")
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME paribus)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS libxgboost0)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# The CUDA module is a package apart, so that the program does not depend on cuBLAS.
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "paribus (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The module for NVIDIA GPUs. It needs the driver and cuBLAS.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "paribus (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_MPI_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_MPI_DESCRIPTION "The program for mpirun and srun.")
foreach(component RUNTIME DEVELOPMENT MANUAL)
  set(CPACK_COMPONENT_${component}_GROUP main)
endforeach()
include(CPack)
