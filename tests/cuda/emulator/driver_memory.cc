// The driver's calls for memory. Host memory is always pageable.

#include <cstring>

#include "machine.h"

using namespace braze::emulator;

namespace {

Memory& memory() { return machine().memory; }

CUdeviceptr allocate(size_t size) {
  const int card = healthy_context().card();
  const size_t limit = machine().settings.memory_limit;
  require(size <= limit && memory().allocated_bytes() <= limit - size, CUDA_ERROR_OUT_OF_MEMORY,
          "out of memory");
  ++machine().counts.allocations;
  return memory().allocate(size, card);
}

void check_host_pointer(const void* pointer) {
  require(pointer && !memory().find(reinterpret_cast<CUdeviceptr>(pointer)),
          CUDA_ERROR_INVALID_VALUE, "the host's pointer is null or in device memory");
}

/// As on a card, the source is copied at once, but reaches device memory only in stream order.
void upload(CUdeviceptr to, const void* from, size_t size, Stream& stream) {
  Context& context = healthy_context();
  if (size == 0) return;
  memory().check_range(to, size);
  check_host_pointer(from);
  stream.forbid_capture();
  machine().counts.bytes_uploaded += size;
  const auto staged = std::make_shared<std::string>(static_cast<const char*>(from), size);
  context.enqueue(stream, named("a copy to the card", [=, card = stream.card] {
                    std::memcpy(memory().access(to, card), staged->data(), size);
                  }));
}

/// As on a card, a copy to pageable memory returns only when it is done.
void download(void* to, CUdeviceptr from, size_t size, Stream& stream) {
  Context& context = healthy_context();
  if (size == 0) return;
  memory().check_range(from, size);
  check_host_pointer(to);
  stream.forbid_capture();
  ++machine().counts.synchronizations;
  context.enqueue(stream, named("a copy to the host", [=, card = stream.card] {
                    std::memcpy(to, memory().access(from, card), size);
                  }));
  context.wait_for(stream);
}

auto& pools() {
  static auto* const cards = new Handles<CUmemoryPool, int>("pool", /*is_counted=*/false);
  return *cards;
}

}  // namespace

// Pools keep nothing here, so their sizes have no effect.

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  return call([&] {
    current_context().forbid_unsafe_call();
    require(poolProps->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && poolProps->maxSize == 0 &&
                poolProps->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            CUDA_ERROR_NOT_SUPPORTED, "the kind of pool is not emulated");
    result(pool) = pools().add(poolProps->location.id);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void* value) {
  return call([&] {
    check_owner(pools()[pool], "pool");
    require(attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && value, CUDA_ERROR_NOT_SUPPORTED,
            "the attribute is not emulated");
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
  return call([&] { check_owner(pools()[pool], "pool"); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream) {
  const CUresult status = guarded([&] { check_owner(pools()[pool], "pool"); });
  return status == CUDA_SUCCESS ? cuMemAllocAsync(dptr, bytesize, hStream) : status;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call([&] {
    current_context().forbid_unsafe_call();
    require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
    memory().set_ready(result(address) = allocate(size), true);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream handle) {
  return call([&] {
    Stream& stream = find_stream(handle);
    result(address) = size > 0 ? allocate(size) : 0;
    // Memory allocated in a capture belongs to the graph. It does not count as live, and every
    // launch of the graph reuses it.
    if (stream.capture && size > 0) memory().release(*address);
    current_context().enqueue(stream, [start = *address] { memory().set_ready(start, true); });
  });
}

/// Does not wait for queued work, since NVIDIA's documentation does not promise that it does.
CUresult cuMemFree(CUdeviceptr address) {
  return releasing_call([&] {
    current_context().forbid_unsafe_call();
    if (address == 0) return;
    memory().release(address);
    memory().erase(address);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return releasing_call([&] {
    Stream& stream = find_stream(handle);
    if (address == 0) return;
    if (stream.capture) {
      require(memory().find(address) && memory().find(address)->is_released,
              CUDA_ERROR_INVALID_VALUE, "a capture may free only a graph's memory");
      return current_context().enqueue(stream, [address] { memory().set_ready(address, false); });
    }
    memory().release(address);
    current_context().enqueue(stream, [address] { memory().erase(address); });
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return call([&] { upload(to, from, size, find_stream(stream)); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return call([&] {
    ++machine().counts.synchronizations;
    healthy_context().wait_for(find_stream(CU_STREAM_LEGACY));
    upload(to, from, size, find_stream(CU_STREAM_LEGACY));
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return call([&] { download(to, from, size, find_stream(stream)); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoHAsync(to, from, size, CU_STREAM_LEGACY);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  return call([&] {
    Context& context = healthy_context();
    Stream& stream = find_stream(handle);
    if (size == 0) return;
    memory().check_range(to, size);
    memory().check_range(from, size);
    context.enqueue(stream, named("a copy within the card", [=, card = stream.card] {
                      std::memcpy(memory().access(to, card), memory().access(from, card), size);
                    }));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream handle) {
  return call([&] {
    Context& context = healthy_context();
    Stream& stream = find_stream(handle);
    if (size == 0) return;
    memory().check_range(to, size);
    context.enqueue(stream, named("a memset", [=, card = stream.card] {
                      std::memset(memory().access(to, card), value, size);
                    }));
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([&] {
    require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CUDA_ERROR_NOT_SUPPORTED,
            "the attribute is not emulated");
    const int card = current_context().card();
    memory().check_range(address, 1);
    require(memory().find(address)->card == card, CUDA_ERROR_INVALID_VALUE,
            "the address is in another card's memory");
    result(static_cast<CUdeviceptr*>(value)) = address;
  });
}
