// The host's code for one routine on CUDA: it offers a product to the library, or picks the first
// variant whose precondition holds, computes its arguments and launches it.

#include <algorithm>
#include <cstddef>

#include "codegen/host/launcher.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

class CudaLauncher : Launcher {
 public:
  using Launcher::Launcher;

  void emit(const CudaProgram& program, int64_t kernel) {
    const size_t count = first_size_word(routine_) - kFirstParameter;
    Value* addresses = b_.getInt64(0);
    size_t most_words = sizeof(braze_matmul) / sizeof(int64_t);
    for (unsigned i = 0; i < count; ++i) {
      pointers_.push_back(word(kFirstParameter + i));
      addresses = b_.CreateOr(addresses, pointers_.back());
    }
    for (const CudaKernel& other :
         std::span(program.kernels).subspan(kernel, routine_.variants.size()))
      most_words = std::max(most_words, count + other.arguments.size());
    record_ = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(most_words));

    skip_needless_copy();
    if (routine_.matmul) finish_if(b_.CreateIsNotNull(offer(*routine_.matmul)), {}, [] {});
    for (const Function& variant : routine_.variants) {
      Value* holds = variant.precondition.is_aligned
                         ? b_.CreateIsNull(b_.CreateAnd(addresses, kVectorAlignment - 1))
                         : b_.getTrue();
      finish_if(holds, variant.precondition.sizes,
                [&] { launch(variant, program.kernels[kernel], kernel); });
      ++kernel;
    }
    b_.CreateRetVoid();
  }

 private:
  Value* record(const std::vector<Value*>& words) {
    for (size_t i = 0; i < words.size(); ++i)
      b_.CreateStore(words[i], b_.CreateConstGEP1_64(b_.getInt64Ty(), record_, i));
    return record_;
  }

  Value* offer(const Matmul& product) {
    std::vector<Value*> words = {b_.getInt64(static_cast<int64_t>(product.dtype)),
                                 b_.getInt64(product.allows_tf32 ? 1 : 0)};
    for (const Index& size : {product.batch, product.m, product.n, product.k})
      words.push_back(indices_.index(size));
    for (const Matrices& x : {product.a, product.b, product.c}) {
      words.push_back(
          b_.CreateAdd(pointers_[x.buffer], indices_.index(x.offset * size_of(product.dtype))));
      for (const Index& stride : {x.batch_stride, x.row_stride, x.column_stride})
        words.push_back(indices_.index(stride));
    }
    return call_runtime(offsetof(braze_call, matmul_cuda), b_.getInt64Ty(), {record(words)});
  }

  void launch(const Function& variant, const CudaKernel& kernel, int64_t number) {
    std::vector<Value*> words = pointers_;
    for (const CudaArgument& argument : kernel.arguments) words.push_back(value_of(argument));
    Value* blocks =
        indices_.index(ceil_div(product(extents_of(variant.tasks)), variant.team->per_block));
    call_runtime(offsetof(braze_call, launch_cuda), b_.getVoidTy(),
                 {b_.getInt64(number), blocks, record(words)});
  }

  Value* value_of(const CudaArgument& argument) {
    switch (argument.kind) {
      case CudaArgument::Kind::Fault:
        return word(kFaultArgument);
      case CudaArgument::Kind::FirstSite:
        return word(kFirstSiteArgument);
      case CudaArgument::Kind::Size:
        return indices_.index(argument.size);
      case CudaArgument::Kind::Divisor:
        break;
    }
    // The kernel divides by d with a multiply and a shift. With 2^s the first power of 2 that is at
    // least d, and m = 2^32 * (2^s - d) / d + 1, x / d is (x + (x * m >> 32)) >> s. The argument
    // has m in its low 32 bits, and s above them.
    Value* d = indices_.index(argument.size);
    Value* one = b_.getInt64(1);
    Value* s = b_.CreateSub(
        b_.getInt64(64),
        b_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, b_.CreateSub(d, one), b_.getFalse()));
    Value* m = b_.CreateAdd(
        b_.CreateUDiv(b_.CreateShl(b_.CreateSub(b_.CreateShl(one, s), d), 32), d), one);
    return b_.CreateOr(m, b_.CreateShl(s, 32));
  }

  /// The addresses of the kernel's parameters, as integers.
  std::vector<Value*> pointers_;
  Value* record_ = nullptr;
};

}  // namespace

void emit_cuda_launcher(llvm::Module& out, const Routine& routine, const CudaProgram& program,
                        int64_t first_kernel) {
  CudaLauncher(out, routine).emit(program, first_kernel);
}

}  // namespace braze
