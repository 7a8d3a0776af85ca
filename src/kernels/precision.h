#pragma once

#include <string_view>

namespace ommat {

enum class Precision {
  fast,  // the quickest arithmetic of this CPU that stays close to f32
  f32,   // the twin of transformers in float32
  safe,  // the arithmetic of f32, on weights that are kept in 16 bits
};

// As users write it, and as jobs store it.
constexpr std::string_view name_of(Precision precision) {
  if (precision == Precision::fast) return "fast";
  return precision == Precision::f32 ? "f32" : "safe";
}

// Without a name, it is the default.
constexpr Precision precision_named(std::string_view name) {
  if (name == "f32") return Precision::f32;
  return name == "safe" ? Precision::safe : Precision::fast;
}

// How many bits `fast` keeps of each weight of the text model.
enum class WeightBits { eight, four };

}  // namespace ommat
