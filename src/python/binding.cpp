#include "python/binding.h"

#include <future>
#include <map>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/fork.h"

namespace ommat {
namespace {

const char* exception_name(Fault fault) {
  switch (fault) {
    case Fault::bad_input:
      return "BadInputError";
    case Fault::context_exceeded:
      return "ContextExceededError";
    case Fault::overloaded:
      return "OverloadedError";
    default:
      return "FailedError";
  }
}

// The GIL guards these. A forked child does not have the threads that its parent counted.
std::optional<std::thread::id> exiting_thread;
std::map<std::uint64_t, int> calls_by_generation;

struct CountedCall {
  CountedCall() { ++calls_by_generation[generation]; }
  ~CountedCall() { --calls_by_generation[generation]; }
  CountedCall(const CountedCall&) = delete;
  CountedCall& operator=(const CountedCall&) = delete;

  std::uint64_t generation = fork_generation();
};

// SystemExit ends a thread without a traceback.
void leave_if_exiting() {
  if (exiting_thread.value_or(std::this_thread::get_id()) == std::this_thread::get_id()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

}  // namespace

void end_other_calls() {
  exiting_thread = std::this_thread::get_id();
  while (calls_by_generation[fork_generation()] > 0) {
    without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  }
}

void bind_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object type = nb::module_::import_("ommat.errors").attr(exception_name(error.fault()));
      PyErr_SetObject(type.ptr(), python_text(error.what()).ptr());
    }
  });
}

void without_gil(const std::function<void()>& work) {
  // No guard object: at exit, Python ends a daemon thread by unwinding it where it takes the GIL.
  PyThreadState* thread = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    work();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (thrown) std::rethrow_exception(thrown);
}

void wait_in_python(const std::function<bool()>& is_done) {
  const CountedCall call;
  for (bool done = false;;) {
    leave_if_exiting();
    without_gil([&] { done = is_done(); });
    if (done) return;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

void run_in_python(const std::function<void(const std::stop_token&)>& work) {
  leave_if_exiting();
  const CountedCall call;
  const std::stop_source source;
  std::future<void> result = std::async(std::launch::async, [&] { work(source.get_token()); });
  try {
    wait_in_python([&] { return result.wait_for(kSignalInterval) == std::future_status::ready; });
  } catch (const nb::python_error&) {
    without_gil([&] {
      source.request_stop();
      result.wait();
    });
    throw;
  }
  result.get();
}

nb::str python_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::list python_texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(python_text(text));
  return list;
}

}  // namespace ommat
