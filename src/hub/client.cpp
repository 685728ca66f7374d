#include "hub/client.h"

#include <httplib.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "hub/names.h"
#include "os/file.h"

namespace headway::hub {
namespace {

using Stream = httplib::ClientImpl::StreamHandle;

constexpr std::chrono::seconds kConnectTimeout{10};
constexpr std::chrono::seconds kSilenceTimeout{60};
constexpr int kMaxRedirects = 10;
constexpr size_t kMaxListingBytes = size_t{32} << 20;
constexpr size_t kMaxTokenFileBytes = 4096;
constexpr const char* kSystemCertificates = "/etc/ssl/certs/ca-certificates.crt";

/// Messages name only the origin, since a redirect's query holds a signature.
struct Url {
  std::string origin;  // scheme://host:port, in lower case
  std::string target;  // the path and the query

  static std::optional<Url> parse(std::string_view text) {
    const size_t path = std::min(text.find('/', text.find("://") + 3), text.size());
    Url url{lower_case(text.substr(0, path)), std::string(text.substr(path))};
    const bool is_plain = (url.origin.starts_with("http://") || url.is_secure()) && !url.origin.ends_with('/') &&
                          url.origin.find_first_of("@?#") == std::string::npos && is_visible_ascii(text);
    return is_plain && httplib::Client(url.origin).is_valid() ? std::optional(url) : std::nullopt;
  }

  [[nodiscard]] bool is_secure() const { return origin.starts_with("https://"); }

  [[nodiscard]] Url follow(const std::string& location) const {
    const auto next = parse(location.starts_with("//")  ? origin.substr(0, origin.find('/')) + location
                            : location.starts_with('/') ? origin + location
                                                        : location);
    if (!next) fail("{} redirects to an address that is not valid", origin);
    if (is_secure() && !next->is_secure()) fail("{} redirects to {}, which has no TLS", origin, next->origin);
    return *next;
  }
};

std::string read_token(const Options& options) {
  const bool from_file = options.token.empty() && std::filesystem::exists(options.token_file);
  const std::string text = from_file ? os::read_text(options.token_file, kMaxTokenFileBytes) : options.token;
  const std::string_view token = trimmed(text);
  if (!is_visible_ascii(token)) fail("the Hugging Face token has a space or a character that is not ASCII");
  return std::string(token);
}

std::string encode_path(const std::string& path) {
  std::string encoded;
  for (const auto& part : std::filesystem::path(path)) encoded += "/" + httplib::encode_uri_component(part.string());
  return encoded;
}

httplib::Client connection_to(const Url& url) {
  httplib::Client http(url.origin);
  http.set_connection_timeout(kConnectTimeout);
  http.set_read_timeout(kSilenceTimeout);
  http.set_payload_max_length(0);  // none
  // OpenSSL's own default lies in the environment that it was built in.
  if (std::getenv("SSL_CERT_FILE") == nullptr && std::filesystem::exists(kSystemCertificates)) {
    http.set_ca_cert_path(kSystemCertificates);
  }
  return http;
}

void read_body(Stream& stream, const Url& url, std::uint64_t offset, const Client::Receiver& receive) {
  std::vector<char> buffer(size_t{1} << 20);
  ssize_t count = 0;
  for (; (count = stream.read(buffer.data(), buffer.size())) > 0; offset += count) {
    receive(offset, {buffer.data(), static_cast<size_t>(count)});
  }
  // A body without a length ends with its connection.
  if (count < 0 || (stream.has_read_error() && stream.response->has_header("Content-Length"))) {
    fail<Disconnected>("the connection to {} was cut", url.origin);
  }
}

[[noreturn]] void refuse(const Url& url, int status, bool has_token) {
  // To a stranger the hub says 401 of a missing repository too.
  const std::string_view advice = status != 401 && status != 403 && status != 404 ? ""
                                  : has_token ? "; check the name, and that the token has access"
                                              : "; check the name, and for a private or gated model set HF_TOKEN";
  fail("{} answered {} {}{}", url.origin, status, httplib::status_message(status), advice);
}

}  // namespace

Client::Client(const Options& options)
    : endpoint_(options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1)),
      repo_(options.repo),
      token_(read_token(options)) {
  if (!Url::parse(endpoint_)) fail("HF_ENDPOINT must be an address such as https://host, without a password");
  std::signal(SIGPIPE, SIG_IGN);  // a server that hangs up is an error to report
}

Listing Client::list() const {
  std::string body;
  get(fmt::format("/api/models/{}/revision/main?blobs=true", repo_), 0, [&](std::uint64_t, std::string_view bytes) {
    if (body.append(bytes).size() > kMaxListingBytes) fail("the list of files is over {} MiB", kMaxListingBytes >> 20);
  });
  try {
    const auto model = nlohmann::json::parse(body);
    Listing listing{.commit = model.at("sha")};
    if (!is_commit(listing.commit)) fail("the hub names no valid commit");
    for (const auto& sibling : model.at("siblings")) {
      RemoteFile& file = listing.files[sibling.at("rfilename")];
      if (const auto lfs = sibling.find("lfs"); lfs != sibling.end() && lfs->is_object()) {
        file = {lfs->at("size"), lfs->at("sha256")};
      }
    }
    return listing;
  } catch (const nlohmann::json::exception&) {
    fail("{} did not answer with a list of files; check HF_ENDPOINT", endpoint_);
  }
}

void Client::read(const std::string& commit, const std::string& name, std::uint64_t offset,
                  const Receiver& receive) const {
  get(fmt::format("/{}/resolve/{}{}", repo_, commit, encode_path(name)), offset, receive);
}

void Client::get(const std::string& path, std::uint64_t offset, const Receiver& receive) const {
  const Url hub = Url::parse(endpoint_ + path).value();
  Url url = hub;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    httplib::Headers headers{{"User-Agent", "headway"}, {"Accept-Encoding", "identity"}};
    if (offset > 0) headers.emplace("Range", fmt::format("bytes={}-", offset));
    if (!token_.empty() && url.origin == hub.origin) headers.emplace("Authorization", "Bearer " + token_);

    // Unlike Get, open_stream sends the target as it is, which a signed one needs.
    httplib::Client http = connection_to(url);
    Stream stream = http.open_stream("GET", url.target, {}, headers);
    if (!stream.is_valid()) fail<Disconnected>("no answer from {}: {}", url.origin, httplib::to_string(stream.error));
    const httplib::Response& response = *stream.response;
    if (response.status == httplib::OK_200) return read_body(stream, url, 0, receive);
    if (response.status == httplib::PartialContent_206 &&
        response.get_header_value("Content-Range").starts_with(fmt::format("bytes {}-", offset))) {
      return read_body(stream, url, offset, receive);
    }
    if (response.status / 100 != 3) refuse(url, response.status, !token_.empty());
    url = url.follow(response.get_header_value("Location"));
  }
  fail("{} redirects more than {} times", hub.origin, kMaxRedirects);
}

}  // namespace headway::hub
