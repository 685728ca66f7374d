#include "hub/download.h"

#include <vector>

#include "base/log.h"
#include "hub/sha256.h"
#include "os/file.h"

namespace headway::hub {
namespace {

namespace fs = std::filesystem;

using Progress = std::function<void(std::uint64_t)>;

/// A cut connection is opened again only after this much, so that one that trickles does not go on for ever.
constexpr std::uint64_t kBytesWorthRetrying = 1 << 16;

Sha256 hash_of(const fs::path& path, const Progress& progress) {
  const os::File file(path);
  Sha256 hash;
  std::vector<std::byte> buffer(size_t{1} << 20);
  for (std::uint64_t offset = 0; offset < file.size(); offset += buffer.size()) {
    buffer.resize(std::min<std::uint64_t>(buffer.size(), file.size() - offset));
    file.read(offset, buffer);
    hash.add(buffer);
    progress(offset + buffer.size());
  }
  return hash;
}

}  // namespace

fs::path partial_path(const fs::path& blob) { return blob.string() + ".incomplete"; }

void download(const RemoteFile& file, const Source& source, const fs::path& blob, const Progress& progress) {
  os::GrowingFile partial(partial_path(blob));
  if (partial.size() > file.size) partial.clear();
  Sha256 hash = hash_of(partial_path(blob), progress);

  const Client::Receiver receive = [&](std::uint64_t offset, std::string_view text) {
    if (offset != partial.size()) {
      partial.clear();
      hash = Sha256();
    }
    if (text.size() > file.size - offset) fail("the server sends more than the {} bytes that were listed", file.size);
    const auto bytes = std::as_bytes(std::span(text));
    partial.append(bytes);
    hash.add(bytes);
    progress(partial.size());
  };
  while (partial.size() < file.size) {
    const std::uint64_t start = partial.size();
    try {
      source(start, receive);
      if (partial.size() < file.size) fail<Disconnected>("the server ended the file early");
    } catch (const Disconnected& error) {
      if (partial.size() >= start + kBytesWorthRetrying) {
        log::warning("{}; going on from byte {}", error.what(), partial.size());
        continue;
      }
      fail("{}; {} of {} bytes are kept, and the same command resumes", error.what(), partial.size(), file.size);
    }
  }
  if (hash.hex() != file.sha256) {
    fs::remove(partial_path(blob));
    fail("its SHA-256 is not the one that the hub lists, so the download was deleted; try again");
  }
  partial.publish(blob);
}

}  // namespace headway::hub
