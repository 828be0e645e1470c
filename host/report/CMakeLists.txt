paribus_part(report
  SOURCES characters.c files.c hdf5_result.c json.c layout.c notes.c phrase.c result.c text.c
  USES pb_cohort pb_system deps::jansson HDF5::HDF5)
