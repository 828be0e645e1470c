#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/table/fixture.h"

extern "C" {
#include <lzf.h>

#include "host/system/output.h"
#include "host/table/hdf5/library.h"
}

namespace {

TEST_F(Table, EveryTypeLayoutAndOrientationGivesTheSameCells) {
  const hsize_t n = 2500;
  const hsize_t p = 7;
  Cells by_column(n * p);
  Cells by_row(n * p);
  std::mt19937 random(2);
  for (hsize_t i = 0; i < n * p; i++) by_row[i % n * p + i / n] = by_column[i] = random() % 128;
  const hid_t half = H5Tcopy(H5T_IEEE_F32LE);
  H5Tset_fields(half, 15, 10, 5, 0, 10);
  H5Tset_size(half, 2);
  H5Tset_ebias(half, 15);
  Set("threads", "2");
  for (const hid_t type : {H5T_STD_I8LE, H5T_STD_U16BE, H5T_STD_I32LE, H5T_STD_I64BE, half,
                           H5T_IEEE_F32LE, H5T_IEEE_F64BE, H5T_NATIVE_LDOUBLE}) {
    for (int form = 0; form < 10; form++) {
      const bool transposed = form % 2;
      const int layout = form / 2;
      Extent chunk = layout == 1 ? Extent{n, 1} : Extent{300, 3};
      if (transposed) std::swap(chunk[0], chunk[1]);
      const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
      if (layout >= 1) H5Pset_chunk(creation, 2, chunk.data());
      if (layout >= 3) H5Pset_shuffle(creation);
      if (layout >= 2) H5Pset_deflate(creation, 1);
      if (layout == 4) H5Pset_fletcher32(creation);
      const hid_t file = Create();
      Put(file, "X", type, transposed ? Extent{p, n} : Extent{n, p},
          (transposed ? by_column : by_row).data(), H5T_NATIVE_DOUBLE, creation);
      Put(file, "t", type, {n, 1}, by_column.data());
      H5Fclose(file);
      H5Pclose(creation);
      const Reading read = Read(path_, "X");
      ASSERT_EQ(read.cells, by_column) << form << read.message;
      ASSERT_EQ(Read(path_, "X5").cells, Cells(&by_column[4 * n], &by_column[5 * n])) << form;
    }
  }
  H5Tclose(half);
}

TEST_F(Table, IdentifiersAreExactAndTheSameInEveryFormat) {
  const string csv = scratch_.Write("ids.csv",
                                    "wide,small,mixed\n"
                                    "9007199254740992,7,7\n"
                                    "9007199254740993,8.0,007\n"
                                    "-9007199254740993,1e+05,A7\n"
                                    "7,2.5,8\n");
  const int64_t wide[] = {9007199254740992, 9007199254740993, -9007199254740993, 7};
  const double small[] = {7, 8, 1e5, 2.5};
  const char *mixed[] = {"7", "007", "A7", "8"};
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, H5T_VARIABLE);
  const hid_t file = Create();
  Put(file, "wide", H5T_STD_I64BE, {4}, wide, H5T_NATIVE_INT64);
  Put(file, "small", H5T_IEEE_F32LE, {4}, small);
  Put(file, "mixed", text, {4}, mixed, text);
  H5Tclose(text);
  H5Fclose(file);
  std::vector<string> copies;
  for (const string &input : {csv, path_, csv + ".h5"}) {
    copies.push_back(input + ".h5");
    ASSERT_EQ(pb_convert(input.c_str(), copies.back().c_str(), options_.get(), &error_), PB_OK)
        << error_.message;
  }
  EXPECT_EQ(Read(copies[0], "wide").cells, Read(csv, "wide").cells);
  EXPECT_THAT(Read(copies[0], "mixed").message, HasSubstr("identifiers only"));
  for (const char *name : {"wide", "small", "mixed"}) {
    const Reading read = Read(csv, name, true);
    EXPECT_EQ(std::set<double>(read.cells.begin(), read.cells.end()).size(), 4) << read.message;
    EXPECT_EQ(Read(path_, name, true).cells, read.cells) << name;
    for (const string &copy : copies)
      EXPECT_EQ(Read(copy, name, true).cells, read.cells) << copy << name;
  }
  EXPECT_EQ(Read(csv, "mixed", true).cells.at(0), Read(path_, "wide", true).cells.at(3));
  EXPECT_THAT(Read(scratch_.Write("gap.csv", "t,x\n0,NA\n"), "x", true).cells,
              ElementsAre(IsNan()));
}

TEST_F(Table, ASweepInflatesEachChunkOnce) {
  const hsize_t n = 20000;
  const Cells values(n * 4, 1);
  const int64_t columns[] = {0, 1, 2, 3};
  Set("threads", "2");
  for (const Extent &chunk : {Extent{500, 4}, Extent{5000, 1}, Extent{n, 1}}) {
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 2, chunk.data());
    H5Pset_deflate(creation, 1);
    const hid_t file = Create();
    Put(file, "X", H5T_IEEE_F32LE, {n, 4}, values.data(), H5T_NATIVE_DOUBLE, creation);
    H5Pclose(creation);
    H5Fclose(file);
    const Opened table = Open(path_);
    pb_scan *scan = nullptr;
    ASSERT_EQ(pb_scan_open(table.get(), columns, 4, &scan, &error_), PB_OK);
    Cells cells(n * 4);
    for (const int64_t rows : {n, n / 16, n, n}) {
      const int64_t chunks = pb_divide_up(rows, chunk[0]) * 4 / chunk[1];
      const int64_t before = scan->chunks_loaded;
      EXPECT_TRUE(Sweep(scan, rows, cells.data(), &error_));
      // A later sweep may find its first chunks still there.
      EXPECT_LE(scan->chunks_loaded - before, chunks);
      EXPECT_GE(scan->chunks_loaded, chunks);
    }
    EXPECT_EQ(cells, values);
    pb_scan_close(scan);
  }
}

TEST_F(Table, LzfChunks) {
  Cells values(500, 3.25);
  values[7] = 1;
  char packed[4000];
  const unsigned size = lzf_compress(values.data(), sizeof packed, packed, sizeof packed);
  const hsize_t extent = values.size();
  const hsize_t corner = 0;
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(creation, 1, &extent);
  H5Pset_filter(creation, 32000, H5Z_FLAG_OPTIONAL, 0, nullptr);
  const hid_t file = Create();
  Put(file, "x", H5T_NATIVE_DOUBLE, {extent}, nullptr, H5T_NATIVE_DOUBLE, creation);
  const hid_t dataset = H5Dopen2(file, "x", H5P_DEFAULT);
  H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &corner, size, packed);
  H5Dclose(dataset);
  H5Pclose(creation);
  H5Fclose(file);
  EXPECT_EQ(Read(path_, "x").cells, values);
}

TEST_F(Table, RecordsWithTextAndBooleans) {
  struct Record {
    const char *site;
    int8_t flag;
    double dose;
  };
  const Record records[] = {{"north", 1, 0.5}, {"", 0, 2}, {"east", 1, 4}};
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, H5T_VARIABLE);
  const hid_t boolean = H5Tenum_create(H5T_NATIVE_INT8);
  H5Tenum_insert(boolean, "TRUE", &records[0].flag);
  H5Tenum_insert(boolean, "FALSE", &records[1].flag);
  const hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(Record));
  H5Tinsert(type, "site", offsetof(Record, site), text);
  H5Tinsert(type, "flag", offsetof(Record, flag), boolean);
  H5Tinsert(type, "dose", offsetof(Record, dose), H5T_NATIVE_DOUBLE);
  const hid_t file = Create();
  Put(file, "cohort", type, {3}, records, type);
  for (const hid_t each : {text, boolean, type}) H5Tclose(each);
  H5Fclose(file);
  const Reading read = Read(path_ + ":/cohort", "cohort");
  EXPECT_THAT(read.cells, ElementsAre(1, IsNan(), 0, 1, 0, 1, 0.5, 2, 4)) << read.message;
  EXPECT_THAT(read.levels, ElementsAre("east", "north"));
}

TEST_F(Table, FixedWidthStringsLoseTheirPadding) {
  const hid_t file = Create();
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, 5);
  H5Tset_strpad(text, H5T_STR_NULLPAD);
  Put(file, "numpy", text, {4}, "northeast\0\0\0\0\0\0north", text);
  H5Tset_strpad(text, H5T_STR_SPACEPAD);
  Put(file, "fortran", text, {4}, "northeast NA   north", text);
  H5Tclose(text);
  H5Fclose(file);
  for (const char *name : {"numpy", "fortran"}) {
    const Reading read = Read(path_, name);
    EXPECT_THAT(read.cells, ElementsAre(1, 0, IsNan(), 1)) << read.message;
    EXPECT_THAT(read.levels, ElementsAre("east", "north"));
  }
}

TEST_F(Table, ExternalStorageNeedsConsentAndMustBeWhole) {
  const Cells values = {1.5, 2, 3};
  const string raw = scratch_.Path("raw");
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_external(creation, raw.c_str(), 16, 24);
  const hid_t file = Create();
  Put(file, "x", H5T_NATIVE_DOUBLE, {3}, values.data(), H5T_NATIVE_DOUBLE, creation);
  H5Pclose(creation);
  H5Fclose(file);
  EXPECT_THAT(Read(path_, "x").message, HasSubstr("--allow-links"));
  Set("allow-links", "true");
  EXPECT_EQ(Read(path_, "x").cells, values);
  std::filesystem::resize_file(raw, 32);
  EXPECT_THAT(Read(path_, "x").message, HasSubstr("missing or too short"));
}

// Only the last cell is written. The rest is a hole in the file, or chunks that are left out.
void PutLastCell(hid_t file, const Extent &extent, bool chunked, double value) {
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  const Extent chunk = {1000, 100};
  const double fill = 0;
  if (chunked) H5Pset_chunk(creation, 2, chunk.data());
  if (chunked) H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
  Put(file, "X", H5T_STD_I16LE, extent, nullptr, H5T_NATIVE_DOUBLE, creation);
  const hid_t dataset = H5Dopen2(file, "X", H5P_DEFAULT);
  const hid_t space = H5Dget_space(dataset);
  const hid_t one = H5Screate(H5S_SCALAR);
  const Extent last = {extent[0] - 1, extent[1] - 1};
  H5Sselect_elements(space, H5S_SELECT_SET, 1, last.data());
  EXPECT_GE(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, one, space, H5P_DEFAULT, &value), 0);
  for (const hid_t each : {one, space, dataset, creation}) H5Idec_ref(each);
}

TEST_F(Table, CellsPastFourBillionAreFound) {
  const int64_t rows = 5000000;
  const int64_t column = 999;
  for (const bool chunked : {false, true}) {
    const hid_t file = Create();
    PutLastCell(file, {rows, column + 1}, chunked, 77);
    H5Fclose(file);
    pb_table *table = nullptr;
    pb_scan *scan = nullptr;
    Cells cells(2, -1);
    const bool done =
        pb_table_open({path_.c_str(), nullptr}, options_.get(), &table, &error_) == PB_OK &&
        pb_scan_open(table, &column, 1, &scan, &error_) == PB_OK &&
        pb_scan_prepare(scan, rows - 2, 2, &error_) == PB_OK &&
        pb_scan_read(scan, rows - 2, 2, cells.data(), 2, &error_) == PB_OK;
    EXPECT_TRUE(done) << error_.message;
    EXPECT_THAT(cells, ElementsAre(0, 77)) << chunked;
    pb_scan_close(scan);
    pb_table_close(table);
  }
}

TEST_F(Table, ALockedReadOnlyFileOpens) {
  const Cells values = {1, 2, 3};
  const hid_t file = Create();
  Put(file, "x", H5T_NATIVE_DOUBLE, {3}, values.data());
  H5Fclose(file);
  std::filesystem::permissions(path_, std::filesystem::perms::owner_read);
  const int holder = open(path_.c_str(), O_RDONLY);
  ASSERT_EQ(flock(holder, LOCK_EX), 0);
  EXPECT_EQ(Read(path_, "x").cells, values);
  close(holder);
}

TEST_F(Table, ANewerFormatIsRefused) {
  const Cells values = {1, 2, 3};
  const int version = 4;
  const hid_t file = Create();
  Put(file, "x", H5T_NATIVE_DOUBLE, {3}, values.data());
  ASSERT_TRUE(pb_hdf5_set_attribute(file, "paribus_format", H5T_NATIVE_INT, -1, &version));
  H5Fclose(file);
  EXPECT_THAT(Read(path_, "x").message, HasSubstr("format 4, from a newer Paribus"));
}

TEST_F(Table, Hdf5RefusalsNameTheCause) {
  const Cells values(9, 1);
  const hsize_t rows = 3;
  const string other = scratch_.Path("other.h5");
  hid_t file = H5Fcreate(other.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  Put(file, "x", H5T_NATIVE_DOUBLE, {rows}, values.data());
  H5Fclose(file);
  file = Create();
  Put(file, "short", H5T_NATIVE_DOUBLE, {2}, values.data());
  Put(file, "square", H5T_NATIVE_DOUBLE, {rows, rows}, values.data());
  Put(file, "unwritten", H5T_NATIVE_DOUBLE, {rows}, nullptr);
  Put(file, "huge", H5T_NATIVE_DOUBLE, {hsize_t{1} << 40}, nullptr);
  H5Lcreate_external(other.c_str(), "x", file, "linked", H5P_DEFAULT, H5P_DEFAULT);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  const hid_t space = H5Screate_simple(1, &rows, nullptr);
  H5Pset_virtual(creation, space, "other.h5", "x", space);
  Put(file, "virtual", H5T_NATIVE_DOUBLE, {rows}, nullptr, H5T_NATIVE_DOUBLE, creation);
  H5Sclose(space);
  H5Pclose(creation);
  H5Fclose(file);

  testing::internal::CaptureStderr();
  EXPECT_THAT(Read(path_, "short").message, HasSubstr("length 2"));
  EXPECT_THAT(Read(path_, "square").message, HasSubstr("--patients-in"));
  EXPECT_THAT(Read(path_, "unwritten").message, HasSubstr("never written"));
  EXPECT_THAT(Read(path_, "huge").message, HasSubstr("limit"));
  for (const char *name : {"linked", "virtual"}) {
    options_->allow_links = false;
    EXPECT_THAT(Read(path_, name).message, HasSubstr("--allow-links"));
    options_->allow_links = true;
    EXPECT_THAT(Read(path_, name).cells, ElementsAre(1, 1, 1)) << name;
  }
  std::filesystem::remove(other);
  EXPECT_THAT(Read(path_, "linked").message, HasSubstr("restore what it links to"));
  EXPECT_THAT(Read(path_, "virtual").message, HasSubstr("source is gone"));
  std::filesystem::resize_file(path_, std::filesystem::file_size(path_) - 8);
  EXPECT_THAT(Read(path_, "square").message, HasSubstr("cut short"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Table, ConvertKeepsCellsAndLevels) {
  const string csv = scratch_.Write("in.csv",
                                    "a,mg/dL,c,d,e,f\n"
                                    "200,0.1,-2147483648,None,-300,16777217\n"
                                    "0,NA,1,NA,7,.\n"
                                    "1,2,2,High,7,1\n");
  ASSERT_EQ(pb_convert(csv.c_str(), path_.c_str(), options_.get(), &error_), PB_OK);
  EXPECT_THAT(Read(path_, "a").cells, ElementsAre(200, 0, 1));
  EXPECT_THAT(Read(path_, "mg/dL").cells, ElementsAre(0.1, IsNan(), 2));
  EXPECT_THAT(Read(path_, "c").cells, ElementsAre(-2147483648.0, 1, 2));
  EXPECT_THAT(Read(path_, "d").cells, ElementsAre(1, IsNan(), 0));
  EXPECT_THAT(Read(path_, "d").levels, ElementsAre("High", "None"));
  EXPECT_THAT(Read(path_, "e").cells, ElementsAre(-300, 7, 7));
  EXPECT_THAT(Read(path_, "f").cells, ElementsAre(16777217, IsNan(), 1));
  EXPECT_EQ(pb_convert(csv.c_str(), csv.c_str(), options_.get(), &error_), PB_BAD_INPUT);
}

TEST_F(Table, SimulatedCohortsHaveTheirRatesWithAnyThreads) {
  const auto mean = [&](const char *name) {
    const Cells cells = Read(path_, name).cells;
    return std::accumulate(cells.begin(), cells.end(), 0.0) / cells.size();
  };
  Set("rows", "30000");
  Set("columns", "21");
  const string copy = scratch_.Path("copy.h5");
  for (const auto &[kind, events] : {std::pair{"dense", 0.2}, {"ehr", 0.07}}) {
    double effects[2] = {};
    Set("kind", kind);
    Set("threads", "1");
    ASSERT_EQ(pb_simulate(path_.c_str(), options_.get(), &effects[0], &error_), PB_OK);
    Set("threads", "3");
    ASSERT_EQ(pb_simulate(copy.c_str(), options_.get(), &effects[1], &error_), PB_OK);
    EXPECT_EQ(effects[0], effects[1]);
    EXPECT_TRUE(Bytes(path_) == Bytes(copy));
    EXPECT_NEAR(mean("t"), 1.0 / 3, 0.015);
    EXPECT_NEAR(mean("y"), events, events / 10);
    ASSERT_EQ(pb_convert(path_.c_str(), copy.c_str(), options_.get(), &error_), PB_OK);
    EXPECT_EQ(Read(copy, "X").cells, Read(path_, "X").cells);
  }
}

TEST_F(Table, OutputIsReplacedWholeOrNotAtAll) {
  namespace fs = std::filesystem;
  const string older = scratch_.Write("result", "old");
  const string link = scratch_.Path("link");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::others_read;
  fs::create_symlink("result", link);
  fs::permissions(older, mode);
  for (const pb_status status : {PB_NO_RESOURCE, PB_OK}) {
    pb_output output;
    ASSERT_EQ(pb_output_begin(&output, link.c_str(), nullptr, &error_), PB_OK);
    std::ofstream(output.temporary) << "new";
    EXPECT_EQ(pb_output_end(&output, status, &error_), status);
    EXPECT_EQ(Bytes(older), status == PB_OK ? "new" : "old");
  }
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(older).permissions(), mode);
}

}  // namespace
