foreach(part options system table design cohort fit effect inference report)
  add_subdirectory(${part})
endforeach()
add_subdirectory(cli)
