paribus_part(text SOURCES characters.c respelling.c USES pb_base deps::utf8proc)
