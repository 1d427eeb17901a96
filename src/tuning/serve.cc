#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <list>
#include <thread>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "tuning/channel.h"
#include "tuning/contest.h"
#include "tuning/worker.h"

namespace braze::tuning {
namespace {

/// Throws unless code for `target` compiles and runs here.
void try_out(const std::string& target) {
  Model model;
  model.output("y", -model.input("x", DType::F32, {1}));
  Executable::load(compile(model, {.target = target, .records = ""}).bytes())
      .run({{"x", Tensor(DType::F32, {1})}});
}

/// Keeps the last few contests, since tasks take turns.
class Server {
 public:
  Answer answer(std::string_view bytes) {
    Answer answer;
    try {
      const Question question = decode_question(bytes);
      answer.target = resolve_target(question.target);
      if (question.job) {
        contest_for(question, answer.target).hold(*question.job, answer);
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
  static constexpr size_t kMostContests = 4;

  const Contest& contest_for(Question question, const Target& target) {
    Job& job = question.job.value();
    job.settings = {};
    job.is_long_look = false;
    const std::string key = encode(question);
    const auto known =
        std::ranges::find(contests_, key, [](auto& entry) -> auto& { return entry.first; });
    if (known != contests_.end()) {
      contests_.splice(contests_.begin(), contests_, known);
    } else {
      if (contests_.size() == kMostContests) contests_.pop_back();
      contests_.emplace_front(std::piecewise_construct, std::tie(key), std::tie(job, target));
    }
    return contests_.front().second;
  }

  std::list<std::pair<std::string, Contest>> contests_;
};

}  // namespace

void serve() {
  // Even a candidate that never ends must not outlive the tuner.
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
