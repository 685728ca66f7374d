#include "server/access_policy.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"

namespace headway::server {
namespace {

constexpr std::string_view kAnyOrigin = "*";
constexpr std::string_view kLocalOrigins = "localhost";
constexpr std::string_view kAfterScheme = "://";

/// "[::1]:8080" gives "::1".
std::string host_name(std::string_view authority) {
  if (authority.starts_with('[')) return lower_case(authority.substr(1, authority.find(']') - 1));
  return lower_case(authority.substr(0, authority.find(':')));
}

std::string_view authority_of(std::string_view origin) {
  const size_t scheme_end = origin.find(kAfterScheme);
  return scheme_end == std::string_view::npos ? "" : origin.substr(scheme_end + kAfterScheme.size());
}

bool is_address(int family, const std::string& name) {
  in6_addr address{};
  return inet_pton(family, name.c_str(), &address) == 1;
}

/// Whether a stranger could own this name. Those of a home network, Docker or a cluster are not in the public DNS.
bool is_public(std::string_view name) {
  constexpr auto kPrivate = std::to_array<std::string_view>({".local", ".internal", ".home.arpa", ".lan"});
  return name.find('.') != std::string_view::npos &&
         std::ranges::none_of(kPrivate, [&](std::string_view ending) { return name.ends_with(ending); });
}

std::string as_browsers_send_it(std::string_view typed) {
  if (typed.ends_with('/')) typed.remove_suffix(1);
  const std::string_view authority = authority_of(typed);
  const bool is_keyword = typed == kAnyOrigin || lower_case(typed) == kLocalOrigins;
  if (!is_keyword && (authority.empty() || authority.find_first_of("/*") != std::string_view::npos)) {
    fail("--cors-origins: '{}' is not *, localhost or an origin such as http://localhost:3000", typed);
  }
  return lower_case(typed);
}

}  // namespace

bool is_loopback(std::string_view host) {
  const std::string name = lower_case(host);
  return name == "localhost" || name.ends_with(".localhost") || name == "::1" ||
         (name.starts_with("127.") && is_address(AF_INET, name));
}

AccessPolicy::AccessPolicy(const Options& options)
    : on_loopback_(is_loopback(options.host)),
      has_keys_(!options.api_keys.empty()),
      origins_(options.cors_origins.size()) {
  std::ranges::transform(options.cors_origins, origins_.begin(), as_browsers_send_it);
}

std::optional<std::string> AccessPolicy::refusal(const Sender& sender) const {
  const auto& [origin, host, may_be_reading_page] = sender;
  if (std::ranges::count(origins_, kAnyOrigin) > 0) return std::nullopt;
  if (!origin.empty() && !lets_in(origin, host)) {
    return fmt::format("pages from {} may not use this server; add that origin to --cors-origins to let them", origin);
  }
  // On a network, programs reach us by names that we cannot know.
  const bool checks_host = on_loopback_ || (!has_keys_ && may_be_reading_page && is_public(host_name(host)));
  if (checks_host && !host.empty() && !knows_host(host)) {
    return fmt::format("this server does not go by the name {0}; add http://{0} to --cors-origins if it should", host);
  }
  return std::nullopt;
}

bool AccessPolicy::lets_in(std::string_view origin, std::string_view host) const {
  const std::string authority = lower_case(authority_of(origin));
  if (authority.empty()) return false;
  if (std::ranges::count(origins_, lower_case(origin)) > 0) return true;
  if (std::ranges::count(origins_, kLocalOrigins) > 0 && is_loopback(host_name(authority))) return true;
  // Our own page. A foreign one that has pointed its domain at us looks the same, but has no key.
  return authority == lower_case(host) && (has_keys_ || knows_host(host));
}

bool AccessPolicy::knows_host(std::string_view host) const {
  const std::string name = host_name(host);
  // Only a domain can be pointed somewhere else, so any bare address is safe.
  return is_loopback(name) || is_address(AF_INET, name) || is_address(AF_INET6, name) ||
         std::ranges::any_of(origins_, [&](const std::string& each) { return host_name(authority_of(each)) == name; });
}

}  // namespace headway::server
