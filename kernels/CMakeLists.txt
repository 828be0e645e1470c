paribus_part(base SOURCES base/arena.c)
add_subdirectory(cpu)
add_subdirectory(cuda)
