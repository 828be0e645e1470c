paribus_part(learn SOURCES learners.c USES pb_options pb_cpu deps::openblas OpenMP::OpenMP_C)
