#include "fuzzer.h"
#include "models/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  fuzz::succeeds([&] {
    for (const auto& [name, tensor] : index_safetensors({data, size}, "weights")) {
      const auto offset = static_cast<std::size_t>(tensor.data.data() - data);
      fuzz::require(offset <= size && tensor.data.size() <= size - offset, "a tensor lies within the file");
    }
  });
  return 0;
}
