// Reading JSON in tests.
#ifndef PB_TESTS_CLI_JSON_H
#define PB_TESTS_CLI_JSON_H

#include <jansson.h>

#include <cstdlib>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

// Throws on anything that is not strict JSON, such as NaN or bytes that are not UTF-8.
class Json {
 public:
  explicit Json(const std::string &text)
      : root_(json_loads(text.c_str(), JSON_REJECT_DUPLICATES, nullptr), json_decref) {
    if (!root_) throw std::runtime_error("not JSON: " + text);
  }

  // `path` is like "estimates/0/se".
  json_t *At(const std::string &path) const {
    json_t *value = root_.get();
    std::istringstream steps(path);
    for (std::string step; std::getline(steps, step, '/');) {
      value = json_is_array(value) ? json_array_get(value, std::stoul(step))
                                   : json_object_get(value, step.c_str());
    }
    if (value == nullptr) throw std::runtime_error("nothing at " + path);
    return value;
  }

  double Number(const std::string &path) const {
    if (!json_is_number(At(path))) throw std::runtime_error("no number at " + path);
    return json_number_value(At(path));
  }

  std::string Text(const std::string &path) const {
    if (!json_is_string(At(path))) throw std::runtime_error("no text at " + path);
    return json_string_value(At(path));
  }

  bool IsNull(const std::string &path) const { return json_is_null(At(path)); }
  size_t Size(const std::string &path) const { return json_array_size(At(path)); }

 private:
  std::shared_ptr<json_t> root_;
};

#endif
