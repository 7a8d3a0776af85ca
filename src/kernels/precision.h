#pragma once

namespace ommat {

enum class Precision {
  fast,  // the quickest arithmetic of this CPU that stays close to f32
  f32,   // the twin of transformers in float32
};

// How many bits `fast` keeps of each weight of the text model.
enum class WeightBits { eight, four };

}  // namespace ommat
