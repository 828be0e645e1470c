paribus_test(inference SOURCES interval_test.cc USES pb_inference)
