paribus_part(inference SOURCES interval.c normal.c score.c USES pb_options)
