#pragma once

#include <stop_token>
#include <string>

#include "lerobot/dataset.h"
#include "storage/store.h"

namespace ommat {

// An open dataset through a store of its own, which can be cancelled without affecting the dataset's other readers.
struct DatasetAccess {
  DatasetAccess(const std::string& location, const std::string& revision, const Dataset& opened)
      : store(open_store(location, {.revision = revision, .stop = stop.get_token()})), dataset(store, opened) {}

  std::stop_source stop;
  SharedStore store;
  Dataset dataset;
};

}  // namespace ommat
