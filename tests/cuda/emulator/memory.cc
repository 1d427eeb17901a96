#include "memory.h"

#include <sys/mman.h>

#include <cstring>

#include "failure.h"

namespace braze::emulator {

Storage::Storage(size_t size) {
  void* start = mmap(nullptr, kGap + size + kGap, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  bytes_ = {static_cast<std::byte*>(start) + kGap, size};
  // A huge page would make even the smallest allocation slow.
  madvise(start, kGap + size + kGap, MADV_NOHUGEPAGE);
  std::memset(bytes_.data(), kPoison, size);
}

Storage::~Storage() { munmap(bytes_.data() - kGap, kGap + bytes_.size() + kGap); }

CUdeviceptr Memory::allocate(size_t size, int card) {
  const CUdeviceptr address = next_address_;
  allocations_.try_emplace(address, address, size, card);
  next_address_ += (size / Storage::kGap + 2) * Storage::kGap;
  ++allocation_count_;
  allocated_bytes_ += size;
  return address;
}

void Memory::set_ready(CUdeviceptr address, bool is_ready) {
  const auto found = allocations_.find(address);
  if (found != allocations_.end()) found->second.is_ready = is_ready;
}

void Memory::release(CUdeviceptr address) {
  const auto found = allocations_.find(address);
  require(found != allocations_.end() && !found->second.is_released, CUDA_ERROR_INVALID_VALUE,
          "the address is not that of a live allocation");
  found->second.is_released = true;
  --allocation_count_;
  allocated_bytes_ -= found->second.storage.bytes().size();
}

const Allocation* Memory::find(CUdeviceptr address) const {
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) return nullptr;
  const Allocation& allocation = std::prev(next)->second;
  return address - allocation.address <= allocation.storage.bytes().size() ? &allocation : nullptr;
}

const char* Memory::obstacle(CUdeviceptr address, int card) const {
  if (address < kFirstAddress || address >= next_address_) return "not device memory";
  const Allocation* allocation = find(address);
  if (!allocation) return "memory that was freed or never allocated";
  if (allocation->card != card) return "another card's memory";
  if (!allocation->is_ready) return "memory that a stream or a graph has yet to allocate";
  return nullptr;
}

void Memory::check_range(CUdeviceptr address, size_t size) const {
  const Allocation* allocation = find(address);
  if (!allocation) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not in device memory", address);
  const size_t offset = address - allocation->address;
  if (size > allocation->storage.bytes().size() - offset) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes at offset {} do not fit an allocation of {} bytes",
         size, offset, allocation->storage.bytes().size());
  }
}

std::byte* Memory::access(CUdeviceptr address, int card) const {
  if (const char* reason = obstacle(address, card)) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{:#x} is {}", address, reason);
  }
  const Allocation& allocation = *find(address);
  return allocation.storage.bytes().data() + (address - allocation.address);
}

}  // namespace braze::emulator
