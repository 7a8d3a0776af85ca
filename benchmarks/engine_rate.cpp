// Prints the seconds that the bare engine takes for one question about each picture:
// engine_rate MODEL THREADS TOKENS PROMPT PICTURE...
// The model is loaded, the files are read and decoded, and nothing is kept, so no job around it can be quicker.
#include <chrono>
#include <string>

#include "backends/open_backend.h"
#include "base/answer.h"
#include "base/file.h"

int main(int count, char** arguments) {
  using namespace ommat;
  constexpr int kFirstPicture = 5;
  if (count <= kFirstPicture) return 2;
  const auto backend = open_backend({.name = arguments[1], .threads = std::stoi(arguments[2])}, {}, {});

  std::vector<std::unique_ptr<Ticket>> tickets;
  for (int i = kFirstPicture; i < count; ++i) {
    const Picture picture{.name = arguments[i], .file = std::make_shared<const Bytes>(read_file(arguments[i], kMiB))};
    Request request{.messages = {{"user", {picture, std::string(arguments[4])}}}};
    request.sampling.temperature = 0;
    tickets.emplace_back(backend->validate(std::move(request)))->load({});
  }

  std::vector<AnswerReader> readers(tickets.size());
  const Instant start = Clock::now();
  for (std::size_t i = 0; i < tickets.size(); ++i) tickets[i]->start(std::stoul(arguments[3]), readers[i].sink(), {});
  for (AnswerReader& reader : readers) reader.read();
  fmt::println("{}", std::chrono::duration<double>(Clock::now() - start).count());
}
