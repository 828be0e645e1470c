add_library(test_reference STATIC analysis.cc reference.cc regression.cc)
target_compile_options(test_reference PRIVATE -O2 -ftree-vectorize)
paribus_unite(test_reference)

paribus_test(reference SOURCES reference_test.cc USES test_reference)
