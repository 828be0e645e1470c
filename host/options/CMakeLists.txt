paribus_part(options SOURCES catalogue.c check.c options.c parse.c spec.c
  USES pb_base pb_text deps::jansson)
