foreach(part text options system team table design cohort fit inference result learn diagnostics
    saved report effect)
  add_subdirectory(${part})
endforeach()

# The library holds every part whole, and exports only what is marked PB_API.
add_library(libparibus SHARED)
get_property(parts GLOBAL PROPERTY PARIBUS_PARTS)
foreach(part ${parts})
  target_sources(libparibus PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
target_link_libraries(libparibus PRIVATE ${parts})
target_link_options(libparibus PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(libparibus INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Raise SOVERSION, here and in python/paribus/_library.py, when a program would have to be rebuilt.
set_target_properties(libparibus PROPERTIES
  OUTPUT_NAME paribus EXPORT_NAME paribus SOVERSION 0 LINKER_LANGUAGE C)

add_subdirectory(cli)
