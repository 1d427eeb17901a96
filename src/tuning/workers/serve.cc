// The worker's side: the loop that answers the tuner's questions.

#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <optional>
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

/// Answers questions. It keeps the measurer of the last subject, and all the code that it has
/// compiled.
class Server {
 public:
  Answer answer(std::string_view bytes) {
    Answer answer;
    try {
      Subject subject;
      const Question question = decode_question(bytes, subject);
      answer.target = resolve_target(question.target);
      if (question.request) {
        measurer_for(subject, answer.target).measure(*question.request, answer);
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
  Measurer& measurer_for(const Subject& subject, const Target& target) {
    if (!measurer_ || measurer_->subject() != subject) measurer_.emplace(subject, target, code_);
    return *measurer_;
  }

  CodeStore code_;
  std::optional<Measurer> measurer_;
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
