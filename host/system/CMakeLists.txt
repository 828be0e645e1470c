paribus_part(system SOURCES characters.c machine.c output.c USES pb_options OpenMP::OpenMP_C)
