paribus_part(base SOURCES base/arena.c)
