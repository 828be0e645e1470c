paribus_part(characters SOURCES characters.c respelling.c USES pb_base deps::utf8proc)
paribus_part(system SOURCES buffer.c machine.c output.c USES pb_options OpenMP::OpenMP_C)
