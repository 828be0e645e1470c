paribus_part(table
  SOURCES table.c open.c find.c text.c levels.c collect.c identifier.c buffered.c
    sweep.c inspect.c convert.c simulate.c simulate_sparse.c
    csv/open.c csv/stream.c csv/records.c csv/header.c csv/survey.c csv/columns.c csv/rows.c
    csv/number.c
    hdf5/open.c hdf5/columns.c hdf5/frames.c hdf5/storage.c hdf5/library.c hdf5/ahead.c
    hdf5/scan.c hdf5/chunks.c hdf5/window.c hdf5/read.c hdf5/cells.c hdf5/writer.c
    hdf5/sparse.c sparse/arrays.c sparse/census.c sparse/columns.c sparse/rows.c sparse/scan.c
    arrow/loan.c arrow/open.c arrow/read.c arrow/sparse.c arrow/values.c
    long/ids.c long/lines.c long/names.c long/sort.c long/survey.c
  USES pb_base pb_options pb_system pb_team HDF5::HDF5 OpenMP::OpenMP_C
    ZLIB::ZLIB deps::deflate deps::lzf deps::xxhash deps::random123)

if(TARGET deps::readstat)
  target_sources(pb_table PRIVATE packages/open.c packages/labels.c packages/rows.c
    packages/sas.c)
  target_link_libraries(pb_table PUBLIC deps::readstat)
  target_compile_definitions(pb_table PRIVATE PB_WITH_READSTAT)
endif()
