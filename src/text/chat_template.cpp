#include "text/chat_template.h"

#include "base/error.h"
#include "base/json.h"
#include "text/bridge.h"

namespace ommat {
namespace {

using bridge::lend;
using bridge::Reply;

ommat_template* compile(std::string_view source, std::string_view name) {
  ommat_template* created = nullptr;
  const Reply reply(ommat_template_new(lend(source), &created));
  if (!reply.ok()) {
    throw bad_input("{}: is not a valid chat template ({}); fix it or get a new copy", name, reply.bytes());
  }
  return created;
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string_view name)
    : name_(name), handle_(compile(source, name), ommat_template_free) {}

std::string ChatTemplate::render(const Json& context) const {
  const Reply reply(ommat_template_render(handle_.get(), lend(to_text(context))));
  if (!reply.ok()) {
    throw bad_input("{}: cannot lay out this conversation ({}); change the messages to suit the template", name_,
                    reply.bytes());
  }
  return std::string(reply.bytes());
}

}  // namespace ommat
