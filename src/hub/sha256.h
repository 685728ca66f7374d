#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace headway::hub {

class Sha256 {
 public:
  Sha256();

  void add(std::span<const std::byte> bytes);
  /// The digest, in 64 lower-case digits. Nothing can be added afterwards.
  std::string hex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace headway::hub
