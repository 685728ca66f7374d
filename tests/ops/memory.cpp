#include "memory.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace headway::op_test {

bool is_poison(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == kPoison; });
}

std::byte* Memory::place_bytes(std::span<const std::byte> bytes) {
  Array array{device_.allocate(bytes.size() + 2 * kGuardBytes), {bytes.begin(), bytes.end()}};
  std::byte* address = array.buffer.get() + kGuardBytes;
  const std::vector guard(kGuardBytes, kPoison);
  device_.upload(address - kGuardBytes, guard);
  device_.upload(address, bytes);
  device_.upload(address + bytes.size(), guard);
  arrays_.emplace(address, std::move(array));
  return address;
}

const std::byte* Memory::initial_bytes(const std::byte* address) const {
  if (address == nullptr) return nullptr;
  const auto& [start, array] = *std::prev(arrays_.upper_bound(address));
  return array.initial.data() + (address - start);
}

void Memory::restore(void* address) { device_.upload(address, arrays_.at(static_cast<std::byte*>(address)).initial); }

void Memory::check_guards() const {
  for (const auto& [start, array] : arrays_) {
    const size_t size = array.initial.size();
    if (!is_poison(read(start - kGuardBytes, kGuardBytes))) fail("a write before an array of {} bytes", size);
    if (!is_poison(read(start + size, kGuardBytes))) fail("a write after an array of {} bytes", size);
  }
}

}  // namespace headway::op_test
