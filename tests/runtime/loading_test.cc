#define XXH_INLINE_ALL
#include <elf.h>
#include <gtest/gtest.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/primitives.h"
#include "runtime/descriptor.h"
#include "support.h"

namespace braze {
namespace {

using Bytes = std::vector<std::byte>;

/// Computes `x * factor + weights`, where the weights are `sample({100})`.
Artifact scaling_by(double factor, const std::string& target = "native") {
  Model model;
  const Value x = model.input("x", DType::F32, {"rows", 100});
  model.output("y", x * factor + model.constant(sample({100})));
  return compile(model, {.target = target});
}

void expect_scaling_by(double factor, const Executable& executable) {
  const Tensor x = sample({1, 100});
  const Tensor y = executable.run({{"x", x}})[0].second;
  for (int i = 0; i < 100; ++i) EXPECT_NEAR(y.real(i), x.real(i) * (factor + 1), 1e-5);
}

Bytes good_bytes() {
  static const Artifact artifact = scaling_by(2);
  return {artifact.bytes().begin(), artifact.bytes().end()};
}

/// Lets `edit` change the file and its trailer.
Bytes edited(auto edit) {
  Bytes bytes = good_bytes();
  braze_trailer trailer;
  std::byte* place = bytes.data() + bytes.size() - sizeof trailer;
  std::memcpy(&trailer, place, sizeof trailer);
  edit(bytes, trailer);
  std::memcpy(place, &trailer, sizeof trailer);
  return bytes;
}

auto loading(const Bytes& bytes) {
  return [bytes] { Executable::load(bytes); };
}

class File : public ::testing::Test {
 protected:
  ~File() override { std::filesystem::remove(path_); }

  const std::filesystem::path path_ =
      ::testing::TempDir() + "braze-" + std::to_string(getpid()) + ".so";
};

TEST_F(File, RecompiledLoadsAsTheNewModelAndLeavesTheOldOneRunning) {
  save(scaling_by(2), path_);
  const Executable old_model = Executable::load(path_);
  save(scaling_by(3), path_);
  const Executable new_model = Executable::load(path_);
  std::filesystem::remove(path_);

  expect_scaling_by(2, old_model);
  expect_scaling_by(3, new_model);
}

TEST_F(File, ThatCannotBeReadIsNamed) {
  EXPECT_THAT([&] { Executable::load(path_); },
              Refuses(path_.string() + ": cannot open the file: No such file"));
  EXPECT_THAT([&] { Executable::load(path_.parent_path()); }, Refuses("not a regular file"));
}

TEST(Loading, FromMemoryKeepsItsOwnCopy) {
  Bytes bytes = good_bytes();
  const Executable executable = Executable::load(bytes);
  std::ranges::fill(bytes, std::byte{0});
  expect_scaling_by(2, executable);
  EXPECT_TRUE(std::ranges::equal(executable.bytes(), good_bytes()));
}

TEST(Loading, HoldsNoFileDescriptor) {
  const auto open_files = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  const Bytes bytes = good_bytes();
  const auto before = open_files();
  const Executable executable = Executable::load(bytes);
  EXPECT_EQ(open_files(), before);
}

TEST(Loading, RefusesWhatIsNoArtifact) {
  EXPECT_THAT(loading({}), Refuses("not a braze artifact"));
  EXPECT_THAT(loading(Bytes(5000, std::byte{'x'})), Refuses("not a braze artifact"));
}

TEST(Loading, RefusesATruncatedFile) {
  Bytes bytes = good_bytes();
  for (const size_t size : {bytes.size() - 1, bytes.size() / 2, size_t{10}}) {
    bytes.resize(size);
    EXPECT_THAT(loading(bytes), Refuses("truncated"));
  }
}

TEST(Loading, RefusesDamagedCode) {
  EXPECT_THAT(loading(edited([](Bytes& bytes, braze_trailer& trailer) {
                bytes[trailer.code_bytes / 2] ^= std::byte{1};
              })),
              Refuses("damaged: its code does not match its checksum"));
}

TEST(Loading, RefusesPartsThatLieOutsideTheFile) {
  for (const auto field : {&braze_trailer::code_bytes, &braze_trailer::weights_offset,
                           &braze_trailer::weights_bytes}) {
    EXPECT_THAT(loading(edited([&](Bytes&, braze_trailer& trailer) { trailer.*field = -4096; })),
                Refuses("damaged: its parts do not add up"));
  }
}

/// Initialisers would run in dlopen, before the descriptor has said which CPU the code needs.
TEST(Loading, RunsNoneOfTheCode) {
  const Bytes bytes = good_bytes();
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(&bytes[header.e_phoff]),
                           header.e_phnum);
  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  ASSERT_NE(dynamic, segments.end());
  const std::span entries(reinterpret_cast<const Elf64_Dyn*>(&bytes[dynamic->p_offset]),
                          dynamic->p_filesz / sizeof(Elf64_Dyn));
  for (const int tag : {DT_INIT, DT_INIT_ARRAY, DT_FINI, DT_FINI_ARRAY, DT_NEEDED})
    EXPECT_EQ(std::ranges::count(entries, tag, &Elf64_Dyn::d_tag), 0) << tag;
}

TEST(Loading, RefusesANewerFormat) {
  EXPECT_THAT(loading(edited([](Bytes&, braze_trailer& trailer) { trailer.version = 99; })),
              Refuses("expected format version 1 or 2, got 99"));
}

TEST(Loading, RefusesCodeForAnotherCpu) {
  const Bytes bytes = edited([](Bytes& bytes, braze_trailer& trailer) {
    const size_t feature =
        std::string_view(reinterpret_cast<char*>(bytes.data()), bytes.size()).find("sse4.2");
    bytes.at(feature + 3) = std::byte{'9'};
    trailer.code_hash = XXH3_64bits(bytes.data(), trailer.code_bytes);
  });
  EXPECT_THAT(loading(bytes), Refuses("but this CPU lacks sse9.2"));
}

class Bundle : public ::testing::Test {
 protected:
  Bundle() {
    const Artifact artifact = scaling_by(2, "x86-64-v3,x86-64-v4,x86-64-v2");
    bytes_.assign(artifact.bytes().begin(), artifact.bytes().end());
    std::memcpy(&header_, bytes_.data(), sizeof header_);
  }

  /// Makes a member ask for a feature that no CPU has.
  void make_unrunnable(int member) {
    const auto [offset, size] = header_.members[member];
    std::byte* start = bytes_.data() + offset;
    start[std::string_view(reinterpret_cast<char*>(start), size).find("sse4.2") + 3] =
        std::byte{'9'};
    braze_trailer trailer;
    std::memcpy(&trailer, start + size - sizeof trailer, sizeof trailer);
    trailer.code_hash = XXH3_64bits(start, trailer.code_bytes);
    std::memcpy(start + size - sizeof trailer, &trailer, sizeof trailer);
  }

  Bytes bytes_;
  braze_bundle header_{};
};

TEST_F(Bundle, RunsTheBestTargetThatTheCpuHas) {
  EXPECT_EQ(Executable::load(bytes_).target(), Executable::load(good_bytes()).target());
  expect_scaling_by(2, Executable::load(bytes_));
  make_unrunnable(2);
  make_unrunnable(1);
  EXPECT_EQ(Executable::load(bytes_).target(), "x86-64-v2");
  expect_scaling_by(2, Executable::load(bytes_));
  make_unrunnable(0);
  EXPECT_THAT(loading(bytes_), Refuses("compiled for x86-64-v2, but this CPU lacks sse9.2"));
}

TEST_F(Bundle, IsRefusedIfAMemberThatIsNotNeededIsDamaged) {
  bytes_[header_.members[0].offset + 100] ^= std::byte{1};
  EXPECT_THAT(loading(bytes_), Refuses("damaged: its code does not match its checksum"));
}

TEST_F(Bundle, IsRefusedIfItEndsAfterAnyMember) {
  for (const int member : {2, 1, 0}) {
    bytes_.resize(header_.members[member].offset + header_.members[member].bytes);
    EXPECT_THAT(loading(bytes_), Refuses("damaged"));
  }
}

TEST_F(Bundle, IsRefusedIfItsHeaderIsWrong) {
  for (size_t word = 1; word < 2 + 2 * header_.count; ++word) {
    for (const uint64_t value : {uint64_t{0}, ~uint64_t{4095}}) {
      Bytes bytes = bytes_;
      std::memcpy(bytes.data() + word * sizeof value, &value, sizeof value);
      EXPECT_THAT(loading(bytes), Refuses("")) << word;
    }
  }
}

TEST(Loading, StoresNullWhenItFails) {
  braze_executable* executable = nullptr;
  const Bytes bytes = good_bytes();
  ASSERT_EQ(braze_load_memory(bytes.data(), bytes.size(), &executable), BRAZE_OK);
  braze_free(executable);
  EXPECT_EQ(braze_load_memory(bytes.data(), 100, &executable), BRAZE_BAD_ARTIFACT);
  EXPECT_EQ(executable, nullptr);
  EXPECT_EQ(braze_load(nullptr, &executable), BRAZE_BAD_ARGUMENT);
  EXPECT_STREQ(braze_last_error(), "'path' is null");
}

}  // namespace
}  // namespace braze
