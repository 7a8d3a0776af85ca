#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "server/http/http_error.h"

namespace ommat::openai {

inline constexpr std::size_t kMaxBodyValues = 500'000;
inline constexpr std::size_t kMaxObjectMembers = 1024;

using Names = std::initializer_list<std::string_view>;

// One value of a request's body, and its place there. Null counts as absent. A value of the wrong type or range throws
// a 400 that names the place, and so does an absent one where no fallback is given.
class Field {
 public:
  static Field parse_body(std::string_view body);

  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;

  [[nodiscard]] const std::string& text(std::size_t max_bytes = SIZE_MAX) const;
  [[nodiscard]] std::string text_or(std::string_view fallback, std::size_t max_bytes = SIZE_MAX) const;
  [[nodiscard]] std::string one_of(Names names) const;
  [[nodiscard]] std::string one_of(Names names, std::string_view fallback) const;
  [[nodiscard]] bool flag_or(bool fallback) const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] double number_or(double fallback, double least, double most) const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  // Any integer of 64 bits, signed or not.
  [[nodiscard]] std::uint64_t bits() const;

  // Both are empty if the field is absent.
  [[nodiscard]] std::vector<Field> items(std::size_t most = SIZE_MAX) const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members(std::size_t most = SIZE_MAX) const;

  // The value as JSON text.
  [[nodiscard]] std::string json_or(std::string_view fallback) const;
  [[nodiscard]] std::string object_json() const;

  // For what is not supported: it passes only if absent, or equal to one of these JSON texts.
  void refuse_unless(Names harmless) const;

  [[nodiscard]] HttpError invalid(std::string_view why) const;
  [[nodiscard]] HttpError unsupported(std::string_view why) const;

 private:
  friend class Object;

  Field(std::shared_ptr<const Json> value, std::string path);
  [[nodiscard]] Field member(std::string_view name, const Json* value) const;
  void expect(bool holds, std::string_view wanted) const;

  std::shared_ptr<const Json> value_;  // keeps the whole body alive
  std::string path_;
};

// Reads an object's members and remembers which, so that none is passed over in silence. An absent object has none.
class Object {
 public:
  explicit Object(Field field);

  // The name must outlive this object.
  Field operator[](std::string_view name);
  void ignore(Names names);
  // Throws if any member was neither read nor ignored.
  void finish() const;

 private:
  Field field_;
  std::vector<std::string_view> known_;
};

// A 400 about the parameter or header `name`.
HttpError invalid(const std::string& name, std::string_view why);

// A client's text as a JSON string, cut short for a message.
std::string shown(std::string_view text);

}  // namespace ommat::openai
