#include "ir/kernel/sweeps.h"

#include <gtest/gtest.h>

namespace braze {
namespace {

class Sweeps : public testing::Test {
 protected:
  static constexpr BufferId kInput = 100;
  Axes row_ = {variable("$i", 4)};
  Axes all_ = {row_[0], variable("$j", 8)};
};

TEST_F(Sweeps, AReaderWaitsForAReduction) {
  const std::vector<StageSummary> softmax = {{0, {kInput}, all_, true},
                                             {1, {kInput, 0}, all_, false},
                                             {2, {1}, all_, true},
                                             {3, {1, 2}, all_, false}};
  EXPECT_EQ(reduction_depths(softmax), (std::vector{0, 1, 1, 2}));
  EXPECT_EQ(cut_into_sweeps(softmax), (SweepPlaces{{0}, {1, 2}, {3}}));
  EXPECT_EQ(sort_into_sweeps(softmax), cut_into_sweeps(softmax));
}

TEST_F(Sweeps, SortingBringsIndependentReductionsTogether) {
  const std::vector<StageSummary> moments = {{0, {kInput}, all_, true},
                                             {1, {0}, row_, false},
                                             {2, {kInput}, all_, true},
                                             {3, {1, 2}, row_, false}};
  EXPECT_EQ(cut_into_sweeps(moments), (SweepPlaces{{0}, {1}, {2}, {3}}));
  EXPECT_EQ(sort_into_sweeps(moments), (SweepPlaces{{0, 2}, {1, 3}}));
}

}  // namespace
}  // namespace braze
