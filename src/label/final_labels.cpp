#include "label/final_labels.h"

namespace ommat {

void for_each_final_label(const Journal& journal, const LabelVisitor& visit) {
  journal.for_each_result([&](const JobItem& item, const ItemResult& result) {
    visit(item, result.error ? std::vector<Label>() : read_labels(result.text), result.error);
  });
}

}  // namespace ommat
