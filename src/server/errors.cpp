#include "server/errors.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "engine/request.h"
#include "server/json.h"

namespace headway::server {
namespace {

std::string_view type_of(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 501: return "not_supported_error";
    case 503: return "unavailable_error";
    default: return status < 500 ? "invalid_request_error" : "server_error";
  }
}

std::string_view anthropic_type_of(int status) {
  if (status == 413) return "request_too_large";
  if (status == 503) return "overloaded_error";
  return status < 500 ? type_of(status) : "api_error";
}

HttpResponse error_response(int status, std::string_view message, const Json& details) {
  Json error{{"code", status}, {"message", message}, {"type", type_of(status)}};
  error.update(details);
  return {.status = status, .body = to_text({{"error", error}})};
}

}  // namespace

HttpResponse error_response(int status, std::string_view message) {
  return error_response(status, message, Json::object());
}

HttpResponse error_response(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const engine::PromptTooLong& error) {
    return error_response(
        400, error.what(),
        {{"type", "exceed_context_size_error"}, {"n_prompt_tokens", error.prompt_tokens}, {"n_ctx", error.context}});
  } catch (const engine::InvalidRequest& error) {
    return error_response(400, error.what());
  } catch (const std::exception& error) {
    log::error("a request failed: {}", error.what());
    return error_response(500, error.what());
  }
}

std::string as_anthropic_error(std::string_view body) {
  const Json error = Json::parse(body)["error"];
  const int status = error["code"];
  std::string message = error["message"];
  // Clients shorten the conversation when they read these words.
  if (error.contains("n_ctx")) {
    message = fmt::format("prompt is too long: {} tokens > {} maximum; {}", error["n_prompt_tokens"].get<size_t>(),
                          error["n_ctx"].get<int>() - 1, message);
  }
  return to_text({{"type", "error"}, {"error", {{"type", anthropic_type_of(status)}, {"message", message}}}});
}

}  // namespace headway::server
