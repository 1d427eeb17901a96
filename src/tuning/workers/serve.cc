// The worker's side: the loop that answers the tuner's questions.

#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <list>
#include <thread>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "tuning/measure/measurer.h"
#include "tuning/protocol/channel.h"
#include "tuning/workers/worker.h"

namespace braze::tuning {
namespace {

/// Throws unless code for `target` compiles and runs here.
void try_out(const std::string& target) {
  Model model;
  model.output("y", -model.input("x", DType::F32, {1}));
  Executable::load(compile(model, {.target = target, .records = ""}).bytes())
      .run({{"x", Tensor(DType::F32, {1})}});
}

/// Answers questions. It caches the last few measurers, since requests alternate between kernels.
class Server {
 public:
  Answer answer(std::string_view bytes) {
    Answer answer;
    try {
      const Question question = decode_question(bytes);
      answer.target = resolve_target(question.target);
      if (question.request) {
        measurer_for(question, answer.target).measure(*question.request, answer);
      } else {
        try_out(question.target);
        answer.hardware = local_hardware(answer.target, braze_get_num_threads());
      }
    } catch (const std::exception& error) {
      answer.failure = error.what();
    }
    return answer;
  }

 private:
  static constexpr size_t kMostMeasurers = 4;

  const Measurer& measurer_for(Question question, const Target& target) {
    MeasureRequest& request = question.request.value();
    request.settings = {};
    request.is_confirmation = false;
    const std::string key = encode(question);
    const auto known =
        std::ranges::find(measurers_, key, [](auto& entry) -> auto& { return entry.first; });
    if (known != measurers_.end()) {
      measurers_.splice(measurers_.begin(), measurers_, known);
    } else {
      if (measurers_.size() == kMostMeasurers) measurers_.pop_back();
      measurers_.emplace_front(std::piecewise_construct, std::tie(key), std::tie(request, target));
    }
    return measurers_.front().second;
  }

  std::list<std::pair<std::string, Measurer>> measurers_;
};

}  // namespace

void serve() {
  // Exit as soon as the tuner closes the socket, even if a candidate is stuck in an endless loop.
  std::thread([] {
    pollfd tuner = {STDIN_FILENO, 0, 0};
    while (poll(&tuner, 1, -1) < 0) {
    }
    _exit(0);
  }).detach();

  Server server;
  while (const auto question = receive_message(STDIN_FILENO, INFINITY))
    send_message(STDIN_FILENO, encode(server.answer(*question)), INFINITY);
}

}  // namespace braze::tuning
