// Downloads the default model. ./run builds this first, and runs it while the rest compiles.

#include <exception>

#include "backends/open_backend.h"
#include "hub/hub.h"

int main() {
  try {
    ommat::resolve_model(ommat::kDefaultModel);
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}
