#include "python/binding.h"

NB_MODULE(_core, module) {
  // Objects that a forked child inherits are left alone on purpose.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = OMMAT_VERSION;
  ommat::bind_errors();
  ommat::bind_model(module);
  ommat::bind_label(module);
  ommat::bind_stream(module);
}
