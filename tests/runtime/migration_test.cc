#include "runtime/artifact/migration.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace braze::runtime {
namespace {

using Words = std::vector<int64_t>;

int64_t address(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

/// Lays out the records of a CUDA artifact with two ports and two kernels, each through `store`,
/// and checks that they migrate to the same values.
void expect_read_alike(uint64_t version, Words (*store)(Words)) {
  const auto table = [&](const Words& first, const Words& second) {
    Words words = store(first);
    for (const int64_t word : store(second)) words.push_back(word);
    return words;
  };
  const Words ports = table({address("x"), 11, 0, 0}, {address("y"), 4, 0, 0});
  const Words kernels = table({address("map0"), 128, 3}, {address("map1"), 256, 5});
  const Words cuda = {2, address(kernels.data()), 0, 0};
  const Words stored = store({address("cuda:sm_90"), address(""), 0, 0, 1, 1, address(ports.data()),
                              0, 0, 0, 0, address(cuda.data())});

  const MigratedDescriptor migrated(stored.data(), version);
  const braze_descriptor& descriptor = migrated.get();
  EXPECT_STREQ(descriptor.target, "cuda:sm_90");
  EXPECT_EQ(descriptor.needs, nullptr);
  EXPECT_EQ(descriptor.ports[0].element_symbols, nullptr);
  EXPECT_STREQ(descriptor.ports[1].name, "y");
  EXPECT_EQ(descriptor.ports[1].dtype, 4);
  EXPECT_EQ(descriptor.cuda->kernels[0].shared_bytes, 0);
  EXPECT_STREQ(descriptor.cuda->kernels[1].name, "map1");
  EXPECT_EQ(descriptor.cuda->kernels[1].argument_count, 5);
}

Words sized(Words fields) {
  fields.insert(fields.begin(), sizeof(int64_t) * (fields.size() + 1));
  return fields;
}

TEST(Migration, ReadsTheRecordsOfFormats1And2WhichHaveNoSize) {
  for (const uint64_t version : {1, 2}) expect_read_alike(version, [](Words w) { return w; });
}

TEST(Migration, TakesZeroForFieldsThatARecordEndsBefore) { expect_read_alike(3, sized); }

TEST(Migration, SkipsFieldsThatItDoesNotKnow) {
  expect_read_alike(3, [](Words fields) {
    fields.resize(40);
    fields.push_back(-1);
    return sized(fields);
  });
}

}  // namespace
}  // namespace braze::runtime
