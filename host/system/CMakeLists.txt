paribus_part(system SOURCES buffer.c machine.c output.c USES pb_options OpenMP::OpenMP_C)
