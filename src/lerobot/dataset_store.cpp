#include "lerobot/dataset_store.h"

#include "lerobot/dataset.h"

namespace ommat {

SharedStore open_dataset_store(const std::string& location, const std::stop_token& stop) {
  SharedStore tagged = open_store(location, {.preferred_revisions = dataset_revisions(), .stop = stop});
  if (tagged->revision().empty() || is_dataset(*tagged)) return tagged;
  return open_store(location, {.stop = stop});
}

}  // namespace ommat
