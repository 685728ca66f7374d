#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headway::server {

/// The keys that open the server. With none, it is open to all.
class ApiKeys {
 public:
  explicit ApiKeys(std::span<const std::string> keys);

  /// Whether either header has a key; an absent one is empty. The time that this takes tells nothing of the keys.
  [[nodiscard]] bool admit(std::string_view authorization, std::string_view x_api_key) const;

 private:
  using Digest = std::array<unsigned char, 32>;  // unlike keys, these are all of one length

  static Digest digest_of(std::string_view key);
  [[nodiscard]] bool contains(std::string_view key) const;

  std::vector<Digest> digests_;
};

}  // namespace headway::server
