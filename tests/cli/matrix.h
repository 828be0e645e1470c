// Reading an HDF5 result in tests.
#ifndef PB_TESTS_CLI_MATRIX_H
#define PB_TESTS_CLI_MATRIX_H

#include <gmock/gmock.h>
#include <hdf5.h>

#include <string>
#include <vector>

inline std::vector<double> ReadMatrix(const std::string &path, const char *name, hsize_t rows,
                                      hsize_t columns) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
  const hid_t space = H5Dget_space(dataset);
  hsize_t shape[H5S_MAX_RANK] = {};
  EXPECT_EQ(H5Sget_simple_extent_dims(space, shape, nullptr), 2);
  EXPECT_EQ(std::pair(shape[0], shape[1]), std::pair(rows, columns));
  std::vector<double> cells(shape[0] * shape[1]);
  if (!cells.empty())
    H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells.data());
  H5Sclose(space);
  H5Dclose(dataset);
  H5Fclose(file);
  return cells;
}

#endif
