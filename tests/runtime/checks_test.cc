#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"
#include "support.h"

namespace braze {
namespace {

using ::testing::HasSubstr;

Executable build(const Model& model) { return Executable::load(compile(model).bytes()); }

const Executable& sum_and_product() {
  static const Executable executable = [] {
    Model model;
    const Dim rows = Dim::named("rows", {.min = 2, .max = 512});
    const Value x = model.input("x", DType::F32, {rows, 4});
    const Value y = model.input("y", DType::F32, {rows, 4});
    model.output("sum", x + y);
    model.output("product", x * y);
    return build(model);
  }();
  return executable;
}

auto running(const Executable& executable, const NamedTensors& inputs) {
  return [=] { executable.run(inputs); };
}

auto running_with_x(const Tensor& x) {
  return running(sum_and_product(), {{"x", x}, {"y", sample({3, 4})}});
}

TEST(Signature, GivesNamesTypesAndSizesInGraphOrder) {
  const auto outputs = sum_and_product().outputs();
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_STREQ(outputs[0].name, "sum");
  EXPECT_STREQ(outputs[1].name, "product");
  const braze_tensor_spec& x = sum_and_product().inputs()[0];
  EXPECT_EQ(x.dtype, BRAZE_FLOAT32);
  ASSERT_EQ(x.rank, 2);
  EXPECT_EQ(x.shape[0], -1);
  EXPECT_STREQ(x.dims[0], "rows");
  EXPECT_EQ(x.shape[1], 4);
}

TEST(Signature, NumbersTypesAsTheCompilerDoes) {
  for (int number = BRAZE_BOOL; number <= BRAZE_FLOAT64; ++number) {
    const auto dtype = static_cast<braze_dtype>(number);
    EXPECT_EQ(braze_dtype_name(dtype), name_of(static_cast<DType>(number)));
    EXPECT_EQ(braze_dtype_size(dtype), size_of(static_cast<DType>(number)));
  }
}

TEST(Inputs, MustHaveTheModelsNames) {
  const Tensor x = sample({3, 4});
  EXPECT_THAT(running(sum_and_product(), {{"x", x}, {"z", x}}),
              Refuses("unknown input 'z': the model takes 'x', 'y'"));
  EXPECT_THAT(running(sum_and_product(), {{"x", x}}),
              Refuses("missing input 'y' (float32[rows, 4])"));
}

TEST(Inputs, MustHaveTheDeclaredType) {
  EXPECT_THAT(running_with_x(Tensor(DType::F64, {3, 4})),
              Refuses("input 'x': expected float32[rows, 4], got float64[3, 4]"));
  EXPECT_THAT(running_with_x(sample({12})), Refuses("got float32[12]: the rank must be 2"));
  EXPECT_THAT(running_with_x(sample({3, 5})), Refuses("got float32[3, 5]: axis 1 must be 4"));
}

TEST(Inputs, MustKeepSymbolsInRange) {
  EXPECT_THAT(running_with_x(sample({1, 4})), Refuses("[1, 4]: rows must be from 2 to 512"));
  EXPECT_THAT(running_with_x(sample({513, 4})), Refuses("[513, 4]: rows must be from 2 to 512"));
}

TEST(Inputs, MustAgreeOnSymbols) {
  EXPECT_THAT(running_with_x(sample({5, 4})),
              Refuses("input 'y': expected float32[rows, 4], got float32[3, 4]: "
                      "axis 0 must be 5, like axis 0 of input 'x'"));
}

TEST(Inputs, MustMeetTheModelsRequirements) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n"});
  model.output("y", exp(reshape(x, {x.dim(0) / 8, 8})));
  const Executable executable = build(model);
  EXPECT_EQ(executable.run({{"x", sample({16})}})[0].second.shape(), (std::vector<int64_t>{2, 8}));
  EXPECT_THAT(running(executable, {{"x", sample({12})}}), Refuses("(with n = 12)"));
}

TEST(Inputs, MustNotMakeSizesOverflow) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n", 1});
  model.output("y", x * transpose(x, {1, 0}));
  const braze_tensor input = {"x", BRAZE_FLOAT32, 2, {int64_t{1} << 40, 1}, nullptr};
  braze_tensor output;
  EXPECT_EQ(braze_infer_outputs(build(model).handle(), &input, 1, &output, 1), BRAZE_BAD_ARGUMENT);
  EXPECT_THAT(braze_last_error(), HasSubstr("overflow"));
}

TEST(Faults, NameTheIndexAndTheLimitAndLeaveTheExecutableUsable) {
  Model model;
  const Value table = model.input("table", DType::F32, {"rows", 4});
  model.output("y", take(table, model.input("ids", DType::I64, {"n"}), 0));
  const Executable executable = build(model);
  const Tensor rows = sample({5, 4});
  EXPECT_THAT(running(executable, {{"table", rows}, {"ids", integers({0, 7})}}),
              Refuses("index 7 is out of range for an axis of size 5"));
  EXPECT_EQ(executable.run({{"table", rows}, {"ids", integers({1})}})[0].second.real(0),
            rows.real(4));
}

TEST(Faults, IncludeIntegerDivisionByZero) {
  Model model;
  model.output("y", 12 / model.input("x", DType::I64, {"n"}));
  EXPECT_THAT(running(build(model), {{"x", integers({3, 0})}}),
              Refuses("integer division by zero"));
}

/// A correct call of the C API, for each test to spoil.
class RunArguments : public ::testing::Test {
 protected:
  RunArguments() {
    EXPECT_EQ(braze_infer_outputs(handle_, inputs_.data(), 2, outputs_.data(), 2), BRAZE_OK);
    outputs_[0].data = &memory_[12];
    outputs_[1].data = &memory_[24];
  }

  /// The message of a call that must be refused.
  std::string refusal(size_t output_count = 2) {
    EXPECT_EQ(braze_run(handle_, inputs_.data(), 2, outputs_.data(), output_count),
              BRAZE_BAD_ARGUMENT);
    return braze_last_error();
  }

  const braze_executable* handle_ = sum_and_product().handle();
  std::array<float, 36> memory_ = {3};
  std::array<braze_tensor, 2> inputs_ = {{{"y", BRAZE_FLOAT32, 2, {3, 4}, memory_.data()},
                                          {"x", BRAZE_FLOAT32, 2, {3, 4}, memory_.data()}}};
  std::array<braze_tensor, 2> outputs_ = {};
};

TEST_F(RunArguments, TakesInputsInAnyOrderThatShareMemory) {
  ASSERT_EQ(braze_run(handle_, inputs_.data(), 2, outputs_.data(), 2), BRAZE_OK);
  EXPECT_EQ(braze_tensor_bytes(outputs_.data()), 48);
  EXPECT_EQ(memory_[12], 6);
  EXPECT_EQ(memory_[24], 9);
}

TEST_F(RunArguments, RefusesAnInputGivenTwice) {
  inputs_[0].name = "x";
  EXPECT_EQ(refusal(), "input 'x' is given twice");
}

TEST_F(RunArguments, RefusesImpossibleShapes) {
  inputs_[1].shape[0] = -3;
  EXPECT_THAT(refusal(), HasSubstr("axis 0 is negative"));
  inputs_[1].rank = 1000;
  EXPECT_THAT(refusal(), HasSubstr("got float32 of rank 1000"));
}

TEST_F(RunArguments, RefusesOutputsThatAreNotAsInferred) {
  EXPECT_EQ(refusal(1), "expected a tensor for each of the outputs 'sum', 'product', got 1");
  outputs_[1].shape[0] = 2;
  EXPECT_THAT(refusal(),
              HasSubstr("output 'product': expected float32[rows, 4], got float32[2, 4]"));
  std::swap(outputs_[0], outputs_[1]);
  EXPECT_THAT(refusal(), HasSubstr("got 'product' in place of 'sum'"));
}

TEST_F(RunArguments, RefusesMissingOrUnalignedData) {
  outputs_[0].data = nullptr;
  EXPECT_EQ(refusal(), "output 'sum': expected 48 bytes of data, got null");
  inputs_[1].data = reinterpret_cast<char*>(memory_.data()) + 1;
  EXPECT_EQ(refusal(), "input 'x': its data must be aligned to 4 bytes");
}

TEST_F(RunArguments, RefusesAnOutputThatOverlapsAnotherTensor) {
  outputs_[1].data = &memory_[23];
  EXPECT_EQ(refusal(), "output 'product' overlaps output 'sum' in memory");
  outputs_[0].data = &memory_[11];
  EXPECT_THAT(refusal(), HasSubstr("output 'sum' overlaps input"));
}

TEST_F(RunArguments, KeepsEachThreadsErrorApart) {
  const std::string own = refusal(1);
  std::thread([&] { EXPECT_NE(refusal(0), own); }).join();
  EXPECT_EQ(braze_last_error(), own);
}

}  // namespace
}  // namespace braze
