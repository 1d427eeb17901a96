#include "runtime/cuda/marker.h"

#include "runtime/cuda/context.h"

namespace braze::runtime::cuda {

Marker::Marker(const braze_cuda_queue& queue) : card_(queue.device) {
  const ContextScope scope(card_);
  auto* const stream = static_cast<Stream>(queue.stream);
  if (is_capturing(stream)) return;
  event_ = create_event();
  driver().record_event(event_.get(), stream, 0);
}

bool Marker::has_passed() const {
  if (!event_) return true;
  const ContextScope scope(card_);
  const BesideCaptures beside;
  return driver().query_event.attempt(event_.get()) != Result::NotReady;
}

}  // namespace braze::runtime::cuda
