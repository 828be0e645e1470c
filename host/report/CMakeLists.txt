paribus_part(report
  SOURCES files.c hdf5_result.c json.c layout.c notes.c phrase.c result.c text.c
  USES pb_cohort pb_system pb_table deps::jansson HDF5::HDF5)
