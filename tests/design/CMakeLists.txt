paribus_test(design SOURCES design_test.cc USES pb_design HDF5::HDF5)
