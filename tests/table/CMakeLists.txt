paribus_test(table SOURCES table_test.cc USES pb_table)
