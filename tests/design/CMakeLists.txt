paribus_test(design SOURCES design_test.cc USES pb_design)
