paribus_part(system SOURCES machine.c output.c USES pb_options OpenMP::OpenMP_C)
