paribus_part(base SOURCES base/arena.c)
add_subdirectory(cpu)
