// A folder of files that lasts for one test.
#ifndef PB_TESTS_SCRATCH_H
#define PB_TESTS_SCRATCH_H

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "paribus-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string &name) const { return folder_ + "/" + name; }

  std::string Write(const std::string &name, const std::string &bytes) const {
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return Path(name);
  }

 private:
  std::string folder_;
};

#endif
