#include "tuning/search/search.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tuning/measure/judge.h"
#include "tuning/search/plan_tuner.h"

namespace braze::tuning {
namespace {

const std::vector<int> kLengths = {8, 6, 5, 5, 4, 3};

/// A bowl with a cliff where two knobs are both high, as where registers run out.
double cost(const Point& point, const Point& bottom) {
  double total = 1;
  for (size_t i = 0; i < point.size(); ++i) total += 0.06 * std::abs(point[i] - bottom[i]);
  return point[0] * point[1] > std::max(bottom[0] * bottom[1], 12) ? 2 * total : total;
}

/// The true cost of the best of 40 noisy measurements, on a bowl of its own for each seed.
double best_found(Strategy strategy, uint32_t seed) {
  std::mt19937 random(seed);
  Point bottom;
  for (const int length : kLengths) bottom.push_back(static_cast<int>(random() % length));
  const Point start(kLengths.size(), 2);
  Search search(kLengths, start, strategy, seed);
  double best = cost(start, bottom);
  for (int trial = 0; trial < 40; ++trial) {
    const Point point = search.next([](const Point&) { return true; }).value();
    search.observe(point, cost(point, bottom) / cost(start, bottom) *
                              std::normal_distribution(1.0, 0.02)(random));
    best = std::min(best, cost(point, bottom));
  }
  return best;
}

TEST(Search, ComesFarNearerTheBottomThanRandomDraws) {
  double learnt = 0;
  double blind = 0;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    learnt += best_found(Strategy::Climb, seed) - 1;
    blind += best_found(Strategy::Random, seed) - 1;
  }
  EXPECT_LT(learnt, blind / 3);
}

TEST(Search, OffersEachWorthwhilePointOnceAndThenEnds) {
  Search search({3, 4}, {0, 0}, Strategy::Climb, 1);
  std::set<Point> offered;
  while (const auto point = search.next([](const Point& p) { return p[0] != 2; })) {
    EXPECT_TRUE(offered.insert(*point).second);
    search.observe(*point, INFINITY);
  }
  EXPECT_EQ(offered.size(), 7);
}

TrialResult result_of(bool is_confirmation, const std::vector<double>& ratios, double whole = 1) {
  const Answer answer{.whole = {{1}, {whole}},
                      .parts = {{std::vector<double>(ratios.size(), 1), ratios}}};
  return judge({}, answer, 0, is_confirmation).result;
}

TEST(TrialResult, IsNoGainIfTheWholeModelLoses) {
  EXPECT_EQ(result_of(true, {0.9, 0.92, 0.88, 0.9, 0.91}, 1.02), TrialResult::NoGain);
}

TEST(PlanTuner, FallsBackToThePinsAloneIfItsPlanFails) {
  const Settings pins = {{"pin.0", 13}};
  PlanTuner tuner({{"a", 0, {0, 1}}}, {}, pins, {});
  const Settings step = {{"a", 1}, {"pin.0", 13}};
  EXPECT_EQ(tuner.next_step(), step);
  tuner.observe({{}, kStep, step, TrialResult::Faster});
  ASSERT_TRUE(tuner.needs_confirmation());
  tuner.observe({{}, "", step, TrialResult::NoGain});
  ASSERT_TRUE(tuner.needs_confirmation());
  EXPECT_EQ(tuner.plan(), pins);
  tuner.observe({{}, "", pins, TrialResult::NoGain});
  EXPECT_FALSE(tuner.needs_confirmation());
  EXPECT_TRUE(tuner.settled().empty());
}

TEST(PlanTuner, AddsUpTheStepsThatGainAndResumesAfterThem) {
  const std::vector<Knob> knobs = {{"a", 0, {0, 1}}, {"b", 1, {1, 2}}, {"c", 0, {0, 1}}};
  PlanTuner tuner(knobs, {}, {}, {{{}, kStep, {{"a", 1}}, TrialResult::Faster}});
  for (const TrialResult result : {TrialResult::NoGain, TrialResult::Faster})
    tuner.observe({{}, kStep, tuner.next_step().value(), result});
  EXPECT_FALSE(tuner.next_step());
  EXPECT_EQ(tuner.plan(), (Settings{{"a", 1}, {"c", 1}}));
  EXPECT_TRUE(tuner.settled().empty());
  EXPECT_TRUE(tuner.needs_confirmation());
  tuner.observe({{}, "", tuner.plan(), TrialResult::Faster});
  EXPECT_EQ(tuner.settled(), tuner.plan());
}

TEST(TrialResult, NeedsAConfirmationAndAGainAboveTheNoise) {
  EXPECT_EQ(result_of(true, {0.9, 0.92, 0.88, 0.9, 0.91}), TrialResult::Faster);
  EXPECT_EQ(result_of(false, {0.5, 0.5, 0.5, 0.5, 0.5}), TrialResult::Timed);
  EXPECT_EQ(result_of(true, {0.99, 0.99, 0.99, 0.99, 0.99}), TrialResult::NoGain);
  EXPECT_EQ(result_of(true, {0.7, 1.2, 0.8, 1.1, 0.9}), TrialResult::NoGain);
  EXPECT_EQ(judge({}, {.failure = "it died"}, 0, true).result, TrialResult::Failed);
}

}  // namespace
}  // namespace braze::tuning
