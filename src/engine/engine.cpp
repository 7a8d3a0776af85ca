#include "engine/engine.h"

namespace ommat {

Engine::Engine(const ModelFiles& files, const ChatFormat& format, const EngineOptions& options, std::stop_token stop)
    : format_(format),
      compute_(options.threads),
      network_(load_network(files, options.precision, compute_, std::move(stop))),
      scheduler_(network_, compute_, options.limits),
      thread_([this](const std::stop_token& closing) { run(closing); }) {}

void Engine::submit(const Request& request, Prompt prompt, EventSink sink, std::stop_token stop) {
  check_sampling(request.sampling, network_.decoder->shape().vocabulary);
  auto sequence = std::make_unique<Sequence>(request, std::move(prompt), format_, std::move(sink), std::move(stop));
  const std::scoped_lock lock(mutex_);
  inbox_.push_back(std::move(sequence));
  arrived_.notify_one();
}

void Engine::run(const std::stop_token& closing) {
  for (bool open = true; open;) {
    std::vector<std::unique_ptr<Sequence>> arrivals;
    {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, closing, [&] { return !inbox_.empty() || !scheduler_.is_idle(); });
      arrivals.swap(inbox_);
      open = !closing.stop_requested();
    }
    try {
      for (auto& sequence : arrivals) scheduler_.add(std::move(sequence));
      open ? scheduler_.step() : scheduler_.fail_all(cancelled());
    } catch (const std::exception& error) {
      scheduler_.fail_all(as_error(error));
    }
  }
}

}  // namespace ommat
