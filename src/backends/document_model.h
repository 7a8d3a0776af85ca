#pragma once

#include "backends/open_backend.h"
#include "markdown/page_request.h"

namespace ommat {

// For --markdown. An upstream is left to say which model it has.
inline void default_to_document_model(ModelOptions& model) {
  if (!model.name && model.upstreams.empty()) model.name = kDefaultDocumentModel;
}

}  // namespace ommat
