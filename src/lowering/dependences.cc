#include "lowering/dependences.h"

#include <limits>
#include <optional>
#include <vector>

namespace braze {
namespace {

constexpr size_t kWindow = std::numeric_limits<decltype(PlacedLaunch::after)>::digits;

class LaunchOrder {
 public:
  LaunchOrder(const Program& program, const std::map<TensorId, Address>& temporaries,
              Module& module)
      : program_(program), temporaries_(temporaries), module_(module) {}

  /// Adds the launch at `position` as a part of the one at `whole`.
  void add(size_t position, size_t whole) {
    const Launch& launch = program_.launches[position];
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Storage use = program_.kernels[launch.kernel].buffers[i].storage;
      const bool writes = use == Storage::Output || use == Storage::Updated;
      for (const Address& address : memory_of(owner_of(program_, launch.arguments[i]), writes))
        touch(users_[key_of(address)], whole, writes);
    }
  }

 private:
  struct Users {
    std::optional<size_t> writer;
    /// Since the last write.
    std::vector<size_t> readers;
  };

  static Digest key_of(const Address& address) {
    return Polynomial::digest(address.place)
        .add(Polynomial::digest(address.offset))
        .add(static_cast<int64_t>(address.space));
  }

  [[nodiscard]] std::vector<Address> memory_of(TensorId owner, bool writes) const {
    const Slot& slot = program_.tensors[owner];
    if (slot.kind == Slot::Kind::Constant) return {};
    // Every chain of one band keeps its Band tensors in the same memory.
    if (slot.kind == Slot::Kind::Band) return {{Address::Space::Scratch, 0}};
    if (slot.port < 0) return {temporaries_.at(owner)};
    std::vector<Address> ports = {{Address::Space::Table, slot.port}};
    for (const auto& [output, input] : program_.aliases) {
      if (writes && output == slot.port) ports.push_back({Address::Space::Table, input});
    }
    return ports;
  }

  void touch(Users& users, size_t position, bool writes) {
    if (users.writer) wait_for(*users.writer, position);
    if (!writes) return users.readers.push_back(position);
    for (const size_t reader : users.readers) wait_for(reader, position);
    users = {position, {}};
  }

  void wait_for(size_t earlier, size_t position) {
    const size_t distance = position - earlier;
    if (distance == 0 || distance > kWindow) return;
    module_.launches[position].after |= (module_.launches[earlier].after << 1 | 1)
                                        << (distance - 1);
  }

  const Program& program_;
  const std::map<TensorId, Address>& temporaries_;
  Module& module_;
  std::map<Digest, Users> users_;
};

}  // namespace

void order_launches(const Program& program, const host::Launches& stretch,
                    const std::map<TensorId, Address>& temporaries, Module& module) {
  LaunchOrder order(program, temporaries, module);
  for (size_t position = stretch.first; position < stretch.end; ++position) {
    const Chain* chain = range_holding(program.chains, position);
    order.add(position, chain != nullptr ? chain->end - 1 : position);
  }
}

}  // namespace braze
