#include "server/api_keys.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/ascii.h"
#include "base/error.h"

namespace headway::server {

ApiKeys::ApiKeys(std::span<const std::string> keys) : digests_(keys.size()) {
  std::ranges::transform(keys, digests_.begin(), digest_of);
}

bool ApiKeys::admit(std::string_view authorization, std::string_view x_api_key) const {
  constexpr std::string_view kScheme = "bearer ";
  if (digests_.empty() || contains(x_api_key)) return true;
  return lower_case(authorization.substr(0, kScheme.size())) == kScheme &&
         contains(trimmed(authorization.substr(kScheme.size())));
}

ApiKeys::Digest ApiKeys::digest_of(std::string_view key) {
  Digest digest{};
  if (EVP_Digest(key.data(), key.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot hash an API key");
  }
  return digest;
}

bool ApiKeys::contains(std::string_view key) const {
  const Digest given = digest_of(key);
  bool found = false;
  for (const Digest& digest : digests_) found |= CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0;
  return found;
}

}  // namespace headway::server
