#pragma once

#include <cstddef>
#include <stop_token>

#include "base/events.h"

namespace ommat {

// Joins the events of a request's sequences, one for each choice, into those of the request.
struct JoinedChoices {
  EventSink sink;        // for all the sequences, on one thread
  std::stop_token stop;  // stopped by the caller, or when one of them fails
};

JoinedChoices join_choices(std::size_t choices, EventSink sink, std::stop_token stop);

}  // namespace ommat
