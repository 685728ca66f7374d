#include "server/page.h"

#include <filesystem>
#include <map>

namespace headway::server {
namespace {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

// The build writes this list from the folder `page`.
constexpr PageFile kFiles[] = {
#include "page_files.inc"
};

std::string_view content_type(std::string_view name) {
  static const std::map<std::filesystem::path, std::string_view> kTypes{{".html", "text/html; charset=utf-8"},
                                                                        {".css", "text/css; charset=utf-8"},
                                                                        {".js", "text/javascript; charset=utf-8"},
                                                                        {".svg", "image/svg+xml"}};
  return kTypes.at(std::filesystem::path(name).extension());
}

}  // namespace

std::vector<Route> page_routes() {
  std::vector<Route> routes;
  for (const auto& [name, text] : kFiles) {
    const HttpResponse response{.body = std::string(text), .content_type = content_type(name)};
    routes.push_back({.method = Route::Method::get,
                      .paths = {name == "index.html" ? "/" : "/page/" + std::string(name)},
                      .handler = [response](const HttpRequest&) { return HttpResponse(response); },
                      .needs_key = false});
  }
  return routes;
}

}  // namespace headway::server
