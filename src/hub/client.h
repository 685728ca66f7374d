#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/options.h"

namespace headway::hub {

/// No answer came, or only a part of one.
class Disconnected : public Error {
 public:
  using Error::Error;
};

struct RemoteFile {
  std::uint64_t size = 0;
  std::string sha256;  // empty if the hub gives none
};

/// A repository's main branch. None of its names has been checked but the commit's.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

/// Speaks to the hub about one repository. Only the endpoint's own scheme, host and port get the token.
class Client {
 public:
  /// Hears of bytes, with the offset in the file of the first. What it throws ends the transfer.
  using Receiver = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit Client(const Options& options);

  [[nodiscard]] Listing list() const;

  /// Reads a file from `offset` on, or from 0 if the server knows no ranges.
  void read(const std::string& commit, const std::string& name, std::uint64_t offset, const Receiver& receive) const;

 private:
  /// Follows redirects.
  void get(const std::string& path, std::uint64_t offset, const Receiver& receive) const;

  std::string endpoint_;
  std::string repo_;
  std::string token_;
};

}  // namespace headway::hub
