#include <elf.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/primitives.h"
#include "runtime/artifact/format.h"
#include "runtime/container.h"
#include "support.h"

namespace braze {
namespace {

using Bytes = std::vector<std::byte>;
using container::Section;
using container::Trailer;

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

/// A file of format 3, taken apart.
struct Parts {
  explicit Parts(const Bytes& file) {
    const std::byte* end = file.data() + file.size() - sizeof trailer;
    std::memcpy(&trailer, end, sizeof trailer);
    sections.resize(trailer.section_count);
    const size_t table_bytes = std::span(sections).size_bytes();
    std::memcpy(sections.data(), end - table_bytes, table_bytes);
    body.assign(file.data(), end - table_bytes);
  }

  /// Makes a section of code ask for a feature that no CPU has.
  void make_unrunnable(size_t section) {
    const auto code = std::span(body).subspan(sections[section].offset, sections[section].bytes);
    const std::string_view text(reinterpret_cast<char*>(code.data()), code.size());
    code[text.find("sse4.2") + 3] = std::byte{'9'};
    sections[section].hash = container::hash_of(code);
  }

  /// Reassembles the file, with a hash that matches whatever the table now says.
  [[nodiscard]] Bytes file() const {
    Bytes bytes = body;
    const auto append = [&](const auto& record, size_t size) {
      const auto source = std::as_bytes(std::span(&record, 1)).first(std::min(size, sizeof record));
      bytes.insert(bytes.end(), source.begin(), source.end());
      bytes.resize(bytes.size() + size - source.size(), std::byte{0xff});
    };
    for (const Section& section : sections) append(section, trailer.section_size);
    append(trailer, offsetof(Trailer, hash));
    append(container::hash_of(std::span(bytes).subspan(body.size())), sizeof trailer.hash);
    append(trailer.ending, sizeof trailer.ending);
    return bytes;
  }

  Bytes body;
  std::vector<Section> sections;
  Trailer trailer;
};

Bytes edited(auto edit) {
  Parts parts(good_bytes());
  edit(parts);
  return parts.file();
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

TEST_F(File, RewrittenInPlaceChangesNothingThatWasLoaded) {
  save(scaling_by(2), path_);
  const Executable executable = Executable::load(path_);
  std::ofstream(path_) << "shorter";
  expect_scaling_by(2, executable);
  EXPECT_TRUE(std::ranges::equal(executable.bytes(), good_bytes()));
}

TEST_F(File, IsMappedOnlyOnRequest) {
  const auto is_mapped = [&] {
    std::ifstream maps("/proc/self/maps");
    const std::string text(std::istreambuf_iterator<char>(maps), {});
    return text.find(path_.filename()) != std::string::npos;
  };
  save(scaling_by(2), path_);
  const Executable copied = Executable::load(path_);
  EXPECT_FALSE(is_mapped());
  const Executable mapped = Executable::load_mapped(path_);
  EXPECT_TRUE(is_mapped());
  save(scaling_by(3), path_);
  expect_scaling_by(2, mapped);
}

TEST_F(File, WithDamagedWeightsIsRefusedHoweverItIsLoaded) {
  const Bytes bytes = edited([](Parts& parts) { parts.body.back() ^= std::byte{1}; });
  std::ofstream(path_).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  const auto refuses = Refuses("damaged: its weights do not match their checksum");
  EXPECT_THAT(loading(bytes), refuses);
  EXPECT_THAT([&] { Executable::load(path_); }, refuses);
  EXPECT_THAT([&] { Executable::load_mapped(path_); }, refuses);
}

TEST_F(File, ThatCannotBeReadIsNamed) {
  EXPECT_THAT([&] { Executable::load(path_); },
              Refuses(path_.string() + ": cannot open the file: No such file"));
  EXPECT_THAT([&] { Executable::load(path_.parent_path()); }, Refuses("not a regular file"));
  EXPECT_THAT([&] { Executable::load("\x1b[2K.so"); }, Refuses("\\x1b[2K.so: cannot open"));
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
  EXPECT_THAT(loading(edited([](Parts& parts) { parts.body[100] ^= std::byte{1}; })),
              Refuses("damaged: its code does not match its checksum"));
}

TEST(Loading, RefusesAChangeToAnyByte) {
  Bytes bytes = good_bytes();
  for (size_t place = 0; place < bytes.size(); ++place) {
    // In the trailer, flip every bit, since some flips would make the file look like an older
    // format.
    for (int bit = 0; bit < (bytes.size() - place <= sizeof(Trailer) ? 8 : 1); ++bit) {
      bytes[place] ^= std::byte{1} << bit;
      braze_executable* executable = nullptr;
      ASSERT_EQ(braze_load_memory(bytes.data(), bytes.size(), &executable), BRAZE_BAD_ARTIFACT)
          << "bit " << bit << " of byte " << place;
      bytes[place] ^= std::byte{1} << bit;
    }
  }
}

TEST(Loading, RefusesPartsThatLieOutsideTheFile) {
  for (const auto field : {&Section::offset, &Section::bytes}) {
    for (const int section : {0, 1}) {
      EXPECT_THAT(loading(edited([&](Parts& parts) { parts.sections[section].*field = -4096; })),
                  Refuses("damaged: its parts do not add up"));
    }
  }
  EXPECT_THAT(loading(edited([](Parts& parts) { parts.trailer.section_count = -1; })),
              Refuses("damaged: its parts do not add up"));
}

TEST(Loading, RefusesATargetWithNoCode) {
  EXPECT_THAT(loading(edited([](Parts& parts) { parts.sections[1].targets = 0b11; })),
              Refuses("damaged: target 1 has 0 sections of code"));
}

TEST(Loading, PassesOverSectionsAndFieldsThatItDoesNotKnow) {
  expect_scaling_by(2, Executable::load(edited([](Parts& parts) {
                      const size_t offset =
                          (parts.body.size() | (container::kSectionAlignment - 1)) + 1;
                      parts.body.resize(offset + 5);
                      parts.sections.push_back({Section::Kind{77}, 1, offset, 5,
                                                container::hash_of(std::span(parts.body).last(5))});
                      parts.trailer.section_count += 1;
                      parts.trailer.section_size += 16;
                    })));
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
  EXPECT_THAT(loading(edited([](Parts& parts) { parts.trailer.ending.version = 99; })),
              Refuses("expected format version 1 to 3, got 99"));
}

TEST(Loading, RefusesCodeForAnotherCpu) {
  EXPECT_THAT(loading(edited([](Parts& parts) { parts.make_unrunnable(0); })),
              Refuses("but this CPU lacks sse9.2"));
}

TEST(Loading, RefusesCodeThatNeedsWhatTheRuntimeLacks) {
  Parts parts(good_bytes());
  std::ifstream file(BRAZE_LATER_CODE);
  const std::string code(std::istreambuf_iterator<char>(file), {});
  const auto bytes = std::as_bytes(std::span(code));
  parts.body.assign(bytes.begin(), bytes.end());
  parts.sections = {{Section::Kind::Code, 1, 0, bytes.size(), container::hash_of(bytes)}};
  parts.trailer.section_count = 1;
  EXPECT_THAT(loading(parts.file()),
              Refuses("it needs 'strides, aliases', which this runtime lacks"));
}

class Bundle : public ::testing::Test {
 protected:
  static Bytes compiled() {
    static const Artifact artifact = scaling_by(2, "x86-64-v3,x86-64-v4,x86-64-v2");
    return {artifact.bytes().begin(), artifact.bytes().end()};
  }

  [[nodiscard]] size_t code_of(int target) const {
    const auto is_its_code = [&](const Section& section) {
      return section.kind == Section::Kind::Code && section.targets == uint64_t{1} << target;
    };
    return std::ranges::find_if(parts_.sections, is_its_code) - parts_.sections.begin();
  }

  Parts parts_{compiled()};
};

TEST_F(Bundle, RunsTheBestTargetThatTheCpuHas) {
  EXPECT_EQ(Executable::load(parts_.file()).target(), Executable::load(good_bytes()).target());
  expect_scaling_by(2, Executable::load(parts_.file()));
  parts_.make_unrunnable(code_of(2));
  parts_.make_unrunnable(code_of(1));
  EXPECT_EQ(Executable::load(parts_.file()).target(), "x86-64-v2");
  expect_scaling_by(2, Executable::load(parts_.file()));
  parts_.make_unrunnable(code_of(0));
  EXPECT_THAT(loading(parts_.file()), Refuses("compiled for x86-64-v2, but this CPU lacks sse9.2"));
}

TEST_F(Bundle, StoresWeightsOnceForTargetsThatLayThemOutAlike) {
  const Bytes bytes = parts_.file();
  const std::vector<runtime::TargetSections> targets = runtime::parse_artifact(bytes).targets;
  ASSERT_EQ(targets.size(), 3);
  EXPECT_GE(targets[0].weights.size(), 100 * sizeof(float));
  for (const runtime::TargetSections& target : targets)
    EXPECT_EQ(target.weights.data(), targets[0].weights.data());
}

TEST_F(Bundle, IsRefusedIfAMemberThatIsNotNeededIsDamaged) {
  parts_.body[parts_.sections[code_of(0)].offset + 100] ^= std::byte{1};
  EXPECT_THAT(loading(parts_.file()), Refuses("damaged: its code does not match its checksum"));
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
