#include <nanobind/stl/string.h>

#include "base/option.h"
#include "media/document/renderer_files.h"
#include "python/binding.h"

NB_MODULE(_core, module) {
  // Objects that a forked child inherits are left alone on purpose.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = OMMAT_VERSION;
  ommat::set_option_style(ommat::OptionStyle::python);
  module.def("use_flags", [] { ommat::set_option_style(ommat::OptionStyle::flags); });
  module.def("option_name", [](const char* flag) { return format_as(ommat::Option{flag}); });
  module.def("end_other_calls", ommat::end_other_calls);
  nanobind::module_::import_("atexit").attr("register")(module.attr("end_other_calls"));
  // The package is found and not imported, so PDFium never enters this process.
  const nanobind::object pdfium = nanobind::module_::import_("importlib.util").attr("find_spec")("pypdfium2_raw");
  if (!pdfium.is_none() && !pdfium.attr("origin").is_none()) {
    const auto file =
        nanobind::cast<nanobind::bytes>(nanobind::module_::import_("os").attr("fsencode")(pdfium.attr("origin")));
    ommat::set_pdfium_package(std::filesystem::path(file.c_str()).parent_path());
  }
  ommat::bind_errors();
  ommat::bind_model(module);
  ommat::bind_job(module);
  ommat::bind_review(module);
  ommat::bind_export(module);
  ommat::bind_embed(module);
  ommat::bind_similar(module);
  ommat::bind_stream(module);
}
