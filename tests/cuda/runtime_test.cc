// The C API on CUDA: streams, memory, graphs, faults and errors.

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <latch>
#include <thread>

#include "braze/compiler.h"
#include "braze/ops.h"
#include "cuda/card_support.h"
#include "runtime/support.h"

namespace braze::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kWords = 11;
constexpr int64_t kWidth = 8;

/// A model with weights, a product, a kernel that can fault, and intermediates in the arena.
Model embedder() {
  Model model;
  const Value ids = model.input("ids", DType::I64, {"rows"});
  const Value words = take(model.constant(sample({kWords, kWidth})) * 0.25, ids, 0);
  model.output("y", softmax(matmul(words, model.constant(sample({kWidth, kWidth}))), -1));
  return model;
}

Executable load_embedder() {
  static const Artifact artifact = compile(embedder(), {.target = "cuda:sm_90"});
  return Executable::load(artifact.bytes());
}

Tensor ids_from(int64_t first, int64_t rows) {
  std::vector<int64_t> ids(rows);
  for (int64_t row = 0; row < rows; ++row) ids[row] = (first + 3 * row) % kWords;
  return integers(ids);
}

Tensor run_on_host_arrays(const Executable& executable, const Tensor& ids) {
  return executable.run({{"ids", ids}})[0].second;
}

testing::AssertionResult is_embedding(const Tensor& actual, const Tensor& ids) {
  static const Executable on_cpu = Executable::load(compile(embedder()).bytes());
  const Tensor expected = run_on_host_arrays(on_cpu, ids);
  if (actual.shape() != expected.shape()) return testing::AssertionFailure() << "the wrong shape";
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual.real(i) - expected.real(i)) <= 1e-5) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << actual.real(i) << ", not " << expected.real(i);
  }
  return testing::AssertionSuccess();
}

/// The embedder's input and output on a card.
class Request {
 public:
  Request(const braze_cuda_queue& queue, const Tensor& ids)
      : queue_(queue),
        ids_(ids),
        input_(queue, ids),
        output_(queue, sample({ids.size(), kWidth})) {}

  void change_ids(const Tensor& ids) { input_.write(ids_ = ids); }

  /// The embedder can fault, so `braze_cuda_run` would wait.
  [[nodiscard]] braze_status try_run(const Executable& executable,
                                     decltype(braze_cuda_run)* start = braze_cuda_enqueue) const {
    const braze_tensor input = input_.view("ids");
    const braze_tensor output = output_.view("y");
    return start(executable.handle(), &queue_, &input, 1, &output, 1);
  }
  void run(const Executable& executable) const { throw_if_failed(try_run(executable)); }

  [[nodiscard]] testing::AssertionResult is_answered() const {
    return is_embedding(output_.read(), ids_);
  }

 private:
  braze_cuda_queue queue_;
  Tensor ids_;
  CardTensor input_;
  CardTensor output_;
};

braze_emulator_counts counts() { return braze_emulator_get_counts(); }

class CudaRuntime : public LeakCheckedTest {};

TEST_F(CudaRuntime, CopiesHostArraysOfAnySize) {
  const Executable executable = load_embedder();
  for (const int64_t rows : {0, 5, 70, 1, 0}) {
    EXPECT_TRUE(is_embedding(run_on_host_arrays(executable, ids_from(1, rows)), ids_from(1, rows)));
  }
}

TEST_F(CudaRuntime, RunsOnEveryKindOfStream) {
  const Executable executable = load_embedder();
  const Queue own;
  for (CUstream stream : {own.handle(), CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    const Request request({0, 0, stream}, ids_from(2, 9));
    request.run(executable);
    EXPECT_TRUE(request.is_answered());
  }
}

TEST_F(CudaRuntime, SteadyRunsNeitherWaitNorAllocateNorUpload) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Request large(queue, ids_from(0, 40)), small(queue, ids_from(1, 3));
  large.run(executable);
  small.run(executable);

  const braze_emulator_counts before = counts();
  for (const Request* request : {&large, &small, &large}) request->run(executable);
  EXPECT_GT(counts().launches, before.launches);
  EXPECT_EQ(counts().synchronizations, before.synchronizations);
  EXPECT_EQ(counts().allocations, before.allocations);
  EXPECT_EQ(counts().bytes_uploaded, before.bytes_uploaded);
  EXPECT_EQ(counts().live_resources, before.live_resources);
  EXPECT_TRUE(large.is_answered());
  EXPECT_TRUE(small.is_answered());
}

TEST_F(CudaRuntime, UploadsWeightsOnceForEachCard) {
  braze_emulator_set_cards(2);
  const Executable executable = load_embedder();
  const auto bytes_uploaded_by_a_run_on = [&](int card) {
    const Queue queue(card);
    const Request request(queue, ids_from(0, 4));
    const int64_t before = counts().bytes_uploaded;
    request.run(executable);
    EXPECT_TRUE(request.is_answered());
    return counts().bytes_uploaded - before;
  };
  const int64_t weights = bytes_uploaded_by_a_run_on(0);
  EXPECT_GE(weights, (kWords + kWidth) * kWidth * 4);
  EXPECT_EQ(bytes_uploaded_by_a_run_on(0), 0);
  EXPECT_EQ(bytes_uploaded_by_a_run_on(1), weights);
}

TEST_F(CudaRuntime, GrowsAnArenaUnderUnfinishedRunsWithoutWaiting) {
  const Executable executable = load_embedder();
  const Queue queue;
  std::deque<Request> requests;
  requests.emplace_back(queue, ids_from(0, 1)).run(executable);
  const int64_t waits = counts().synchronizations;
  for (const int64_t rows : {10, 100, 300}) {
    requests.emplace_back(queue, ids_from(rows, rows)).run(executable);
  }
  EXPECT_EQ(counts().synchronizations, waits);
  for (const Request& request : requests) EXPECT_TRUE(request.is_answered());
}

TEST_F(CudaRuntime, KeepsNoArenaForStreamsThatAreLongGone) {
  const Executable executable = load_embedder();
  const auto bytes_after_a_run_on_new_streams = [&](int streams) {
    for (int i = 0; i < streams; ++i) {
      const Queue queue;
      Request(queue, ids_from(0, 200)).run(executable);
    }
    return counts().live_bytes;
  };
  // The first stream loses its arena while its run is unfinished, and runs again afterwards.
  const Queue first;
  const Request request(first, ids_from(1, 200));
  request.run(executable);
  const int64_t before = bytes_after_a_run_on_new_streams(10);
  EXPECT_LT(bytes_after_a_run_on_new_streams(10) - before, 200 * kWidth * 4);
  {
    const OnCard on_card;
    check_driver(cuCtxSynchronize());
  }
  EXPECT_TRUE(request.is_answered());
  request.run(executable);
  EXPECT_TRUE(request.is_answered());
}

TEST_F(CudaRuntime, GivesBackOneLargeRunsMemoryAfterSmallOnes) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Request small(queue, ids_from(0, 2));
  const int64_t large_rows = 300'000;
  small.run(executable);
  const int64_t before = counts().live_bytes;
  Request(queue, ids_from(0, large_rows)).run(executable);
  ASSERT_GE(counts().live_bytes, before + large_rows * kWidth * 4);
  for (int wait = 0; wait < 100 && counts().live_bytes > before; ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    small.run(executable);
  }
  EXPECT_EQ(counts().live_bytes, before);
  EXPECT_TRUE(small.is_answered());
}

TEST_F(CudaRuntime, FreeingWaitsForUnfinishedRuns) {
  const Queue queue;
  const Request request(queue, ids_from(0, 6));
  request.run(load_embedder());
  EXPECT_TRUE(request.is_answered());
}

TEST_F(CudaRuntime, AMarkerPassesOnceTheWorkBeforeItIsDone) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Request request(queue, ids_from(0, 6));
  request.run(executable);
  braze_cuda_marker* marker = nullptr;
  throw_if_failed(braze_cuda_mark(&queue, &marker));
  int32_t has_passed = 1;
  throw_if_failed(braze_cuda_has_passed(marker, &has_passed));
  EXPECT_EQ(has_passed, 0);
  EXPECT_TRUE(request.is_answered());
  throw_if_failed(braze_cuda_has_passed(marker, &has_passed));
  EXPECT_EQ(has_passed, 1);
  braze_cuda_free_marker(marker);
}

TEST_F(CudaRuntime, LeavesTheCallersContextCurrent) {
  braze_emulator_set_cards(2);
  const auto current_after_a_run = [] {
    run_on_host_arrays(load_embedder(), ids_from(0, 2));
    CUcontext current = nullptr;
    check_driver(cuCtxGetCurrent(&current));
    return current;
  };
  EXPECT_EQ(current_after_a_run(), nullptr);
  const OnCard other(1);
  EXPECT_EQ(current_after_a_run(), other.context());
}

TEST_F(CudaRuntime, ThreadsShareAnExecutableAndAStream) {
  const Executable executable = load_embedder();
  constexpr int kThreads = 6;
  const Queue shared;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&, id] {
      const Queue own;
      Request request({0, id % 2, id < 4 ? shared.stream : own.stream}, ids_from(0, 2 + id));
      for (int round = 0; round < 30; ++round) {
        const Tensor ids = ids_from(id + round, 2 + id);
        request.change_ids(ids);
        EXPECT_EQ(request.try_run(executable), BRAZE_OK) << braze_last_error();
        EXPECT_TRUE(request.is_answered());
        EXPECT_TRUE(is_embedding(run_on_host_arrays(executable, ids), ids));
      }
    });
  }
}

TEST_F(CudaRuntime, RunsFromManyThreadsDoNotInterleaveOverOneArena) {
  constexpr int kThreads = 4;
  const Executable executable = load_embedder();
  const Queue queue;
  std::deque<Request> requests;
  for (int i = 0; i < 1000; ++i) requests.emplace_back(queue, ids_from(i, 1));
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&, id] {
      start.arrive_and_wait();
      for (size_t i = id; i < requests.size(); i += kThreads) {
        EXPECT_EQ(requests[i].try_run(executable), BRAZE_OK) << braze_last_error();
      }
    });
  }
  threads.clear();
  for (const Request& request : requests) ASSERT_TRUE(request.is_answered());
}

TEST_F(CudaRuntime, MultipliesWithTheLibraryOrElseWithAKernel) {
  const auto library_products_in_a_run = [] {
    const int64_t before = counts().products;
    EXPECT_TRUE(is_embedding(run_on_host_arrays(load_embedder(), ids_from(0, 9)), ids_from(0, 9)));
    return counts().products - before;
  };
  EXPECT_EQ(library_products_in_a_run(), 1);

  const std::string emulator = std::getenv("BRAZE_CUBLASLT");
  setenv("BRAZE_CUBLASLT", "/absent/libcublasLt.so", /*replace=*/1);
  EXPECT_EQ(library_products_in_a_run(), 0);
  setenv("BRAZE_CUBLASLT", emulator.c_str(), /*replace=*/1);

  braze_emulator_decline_products(1);
  EXPECT_EQ(library_products_in_a_run(), 0);
}

class CudaGraphs : public LeakCheckedTest {};

TEST_F(CudaGraphs, ReplayARepeatedRunOnNewContents) {
  const Executable executable = load_embedder();
  // The legacy default stream, which cannot itself be captured.
  Request request({0, 1, nullptr}, ids_from(0, 7));
  request.run(executable);
  EXPECT_EQ(counts().graph_launches, 0);
  request.run(executable);

  const braze_emulator_counts before = counts();
  request.change_ids(ids_from(5, 7));
  request.run(executable);
  EXPECT_EQ(counts().graph_launches, 2);
  EXPECT_EQ(counts().launches, before.launches);
  EXPECT_EQ(counts().products, before.products);
  EXPECT_EQ(counts().synchronizations, before.synchronizations);
  EXPECT_EQ(counts().allocations, before.allocations);
  EXPECT_TRUE(request.is_answered());
}

TEST_F(CudaGraphs, AreNotReplayedOverAReplacedArena) {
  const Executable executable = load_embedder();
  Request small({0, 1, nullptr}, ids_from(0, 2));
  for (int i = 0; i < 2; ++i) small.run(executable);
  Request({0, 0, nullptr}, ids_from(0, 200)).run(executable);
  small.change_ids(ids_from(4, 2));
  small.run(executable);
  EXPECT_TRUE(small.is_answered());
}

TEST_F(CudaGraphs, AreKeptForOnlyTheMostRecentAddresses) {
  const Executable executable = load_embedder();
  std::deque<Request> requests;
  for (int i = 0; i < 80; ++i)
    requests.emplace_back(braze_cuda_queue{0, 1, nullptr}, ids_from(i, 2));
  const auto resources_after_repeating = [&](int first, int end) {
    for (int i = 2 * first; i < 2 * end; ++i) requests[i / 2].run(executable);
    return counts().live_resources;
  };
  const int64_t resources = resources_after_repeating(0, 40);
  EXPECT_EQ(resources_after_repeating(40, 80), resources);
  EXPECT_EQ(counts().graph_launches, 80);
  for (const Request& request : requests) EXPECT_TRUE(request.is_answered());
}

/// A graph that the caller captures from whatever `enqueue` gives to the queue.
class CallersGraph {
 public:
  CallersGraph(const Queue& queue, auto enqueue) {
    CUgraph graph = nullptr;
    check_driver(cuStreamBeginCapture(queue.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    enqueue();
    check_driver(cuStreamEndCapture(queue.handle(), &graph));
    check_driver(cuGraphInstantiateWithFlags(&graph_, graph, 0));
    check_driver(cuGraphDestroy(graph));
  }
  CallersGraph(const CallersGraph&) = delete;
  CallersGraph& operator=(const CallersGraph&) = delete;
  ~CallersGraph() { cuGraphExecDestroy(graph_); }

  void launch(const Queue& queue) const { check_driver(cuGraphLaunch(graph_, queue.handle())); }

 private:
  OnCard on_card_;
  CUgraphExec graph_ = nullptr;
};

TEST_F(CudaGraphs, OfTheCallersOwnOutliveLargerRunsAndReportFaults) {
  const Executable executable = load_embedder();
  run_on_host_arrays(executable, ids_from(0, 1));
  const Queue queue;
  Request request(queue, ids_from(0, 2));
  const CallersGraph graph(queue, [&] { request.run(executable); });
  Request(queue, ids_from(0, 200)).run(executable);
  for (const int64_t first : {3, 4}) {
    request.change_ids(ids_from(first, 2));
    graph.launch(queue);
    EXPECT_TRUE(request.is_answered());
  }
  request.change_ids(integers({0, 99}));
  graph.launch(queue);
  EXPECT_EQ(braze_cuda_synchronize(executable.handle(), &queue), BRAZE_FAULT);
}

TEST_F(CudaGraphs, OfTheCallersOwnSurviveTheFreeingOfAnotherModel) {
  const Executable executable = load_embedder();
  std::optional<Executable> other = load_embedder();
  const Queue queue, elsewhere;
  const Request request(queue, ids_from(0, 2)), unfinished(elsewhere, ids_from(1, 9));
  run_on_host_arrays(executable, ids_from(0, 1));
  unfinished.run(*other);
  const CallersGraph graph(queue, [&] {
    EXPECT_EQ(request.try_run(executable, braze_cuda_run), BRAZE_OK);
    other.reset();
  });
  graph.launch(queue);
  EXPECT_TRUE(request.is_answered());
  EXPECT_TRUE(unfinished.is_answered());
}

TEST_F(CudaGraphs, OfTheCallersOwnCannotHoldAModelsFirstRun) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Request request(queue, ids_from(0, 2));
  const CallersGraph graph(queue, [&] {
    EXPECT_THAT([&] { request.run(executable); }, Refuses("run it once before the capture"));
  });
}

class CudaErrors : public LeakCheckedTest {};

TEST_F(CudaErrors, AFaultIsReportedByTheRunThatMeetsIt) {
  const Executable executable = load_embedder();
  const Queue queue;
  EXPECT_EQ(Request(queue, integers({1, 99})).try_run(executable, braze_cuda_run), BRAZE_FAULT);
  EXPECT_THAT(braze_last_error(), HasSubstr("index 99 is out of range"));
  EXPECT_EQ(Request(queue, integers({1})).try_run(executable, braze_cuda_run), BRAZE_OK);
}

TEST_F(CudaErrors, AnEnqueuedFaultIsReportedOnceAtItsOwnStreamsNextSynchronisation) {
  const Executable executable = load_embedder();
  const Queue queue, other;
  const Request bad(queue, integers({1, 99})), worse(queue, integers({777}));
  const Request good(queue, ids_from(0, 3)), elsewhere(other, ids_from(0, 3));
  for (const Request* request : {&bad, &worse, &good, &elsewhere}) request->run(executable);

  EXPECT_EQ(braze_cuda_synchronize(executable.handle(), &other), BRAZE_OK);
  EXPECT_EQ(braze_cuda_synchronize(executable.handle(), &queue), BRAZE_FAULT);
  EXPECT_THAT(braze_last_error(), HasSubstr("index 99 is out of range for an axis of size 11"));
  EXPECT_EQ(braze_cuda_synchronize(executable.handle(), &queue), BRAZE_OK);
  EXPECT_TRUE(good.is_answered());
}

TEST_F(CudaErrors, AFaultOnHostArraysIsReportedAtOnce) {
  const Executable executable = load_embedder();
  EXPECT_THAT([&] { run_on_host_arrays(executable, integers({11})); }, Refuses("index 11"));
  EXPECT_TRUE(is_embedding(run_on_host_arrays(executable, integers({10})), integers({10})));
}

TEST_F(CudaErrors, WithNoDriverAModelLoadsButDoesNotRun) {
  // A new process, because this one may have loaded the driver already.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_without_driver = [] {
    setenv("BRAZE_CUDA_DRIVER", "/absent/libcuda.so.1", /*replace=*/1);
    const Executable executable = load_embedder();
    try {
      run_on_host_arrays(executable, integers({0}));
    } catch (const Error& error) {
      std::cerr << executable.outputs()[0].name << ": " << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(run_without_driver(), testing::ExitedWithCode(0),
              "y: no CUDA driver: cannot load /absent/libcuda.so.1");
}

TEST_F(CudaErrors, AMissingCardIsNamed) {
  const braze_cuda_queue queue = {7, 0, nullptr};
  void* data = nullptr;
  EXPECT_EQ(braze_cuda_allocate(&queue, 1, &data), BRAZE_DEVICE_ERROR);
  EXPECT_THAT(braze_last_error(), HasSubstr("no CUDA card 7: the driver sees 1"));
  braze_emulator_set_cards(0);
  EXPECT_EQ(braze_cuda_allocate(&queue, 1, &data), BRAZE_DEVICE_ERROR);
  EXPECT_STREQ(braze_last_error(), "no CUDA card: the driver sees none");
  braze_emulator_set_cards(1);
}

TEST_F(CudaErrors, AnOlderCardIsRefusedAndANewerOneTakesThePtx) {
  const auto run = [] { return run_on_host_arrays(load_embedder(), integers({3})); };
  braze_emulator_set_architecture(86);
  EXPECT_THAT(run, Refuses("card 0 is sm_86, an older card than the sm_90 that the model"));
  braze_emulator_set_architecture(120);
  EXPECT_TRUE(is_embedding(run(), integers({3})));
}

TEST_F(CudaErrors, ADriverThatCannotReadTheCodeIsCalledTooOld) {
  braze_emulator_set_architecture(120);
  bool was_blamed = false;
  for (int call = 1; call < 20 && !was_blamed; ++call) {
    braze_emulator_fail_call(call, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    was_blamed = testing::Value([] { run_on_host_arrays(load_embedder(), integers({3})); },
                                Refuses("is too old for the model's code"));
  }
  EXPECT_TRUE(was_blamed);
}

TEST_F(CudaErrors, RunningOutOfMemoryLeavesTheModelUsable) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Request small(queue, ids_from(0, 2)), large(queue, ids_from(0, 500));
  for (const Request* request : {&small, &large}) {  // the weights, then the arena
    braze_emulator_set_memory_limit(counts().live_bytes + 100);
    EXPECT_EQ(request->try_run(executable), BRAZE_OUT_OF_MEMORY);
    EXPECT_THAT(braze_last_error(), HasSubstr("the CUDA card is out of memory: cannot allocate"));
    braze_emulator_set_memory_limit(int64_t{1} << 30);
    request->run(executable);
    EXPECT_TRUE(request->is_answered());
  }
}

TEST_F(CudaErrors, TensorsMustBeOnTheCard) {
  const Executable executable = load_embedder();
  const Queue queue;
  const Tensor ids = integers({1});
  const CardTensor on_card(queue, ids);
  const Tensor on_host = sample({1, kWidth});
  const std::string name = "y";
  const braze_tensor input = on_card.view("ids");
  const braze_tensor output = Executable::view(name, on_host);
  EXPECT_EQ(braze_cuda_run(executable.handle(), &queue, &input, 1, &output, 1), BRAZE_BAD_ARGUMENT);
  EXPECT_STREQ(braze_last_error(), "output 'y': its data is not in the card's memory");
  EXPECT_EQ(counts().launches, 0);
}

TEST_F(CudaErrors, AModelForTheCpuIsRefused) {
  const Request request({}, integers({1}));
  EXPECT_THAT([&] { request.run(Executable::load(compile(embedder()).bytes())); },
              Refuses("expected a model compiled for CUDA, got one for x86-64"));
}

TEST_F(CudaErrors, AnyCallMayFailWithoutAWrongAnswerALeakOrLastingHarm) {
  const Tensor ids = ids_from(0, 3);
  int reported = 0;
  for (int64_t failing = 1;; ++failing) {
    SCOPED_TRACE(failing);
    const Executable executable = load_embedder();
    const braze_cuda_queue queue = {0, 1, nullptr};
    const Request request(queue, ids);
    const auto run_every_way = [&] {
      for (int i = 0; i < 2; ++i) request.run(executable);
      throw_if_failed(braze_cuda_synchronize(executable.handle(), &queue));
      EXPECT_TRUE(is_embedding(run_on_host_arrays(executable, ids), ids));
    };
    const int64_t calls_before = counts().calls;
    braze_emulator_fail_call(failing, CUDA_ERROR_UNKNOWN);
    try {
      run_every_way();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("^cu[A-Za-z0-9_]+ failed with "));
      ++reported;
      run_every_way();
    }
    const bool was_reached = counts().calls - calls_before >= failing;
    braze_emulator_fail_call(0, CUDA_SUCCESS);
    ASSERT_TRUE(request.is_answered());
    if (!was_reached) break;
  }
  EXPECT_GT(reported, 50);
}

}  // namespace
}  // namespace braze::test
