paribus_part(options SOURCES catalogue.c options.c parse.c USES pb_base)
