// Lets the Python tests compare src/text with Jinja2 and `tokenizers`. Reads one job as JSON, and writes its results:
//   {"renders": [{"template", "variables"}]}  ->  [{"text"} or {"raised"} or {"error"}]
//   {"vocabulary", "texts", "parse_control"}  ->  [[token]]

#include <iostream>
#include <nlohmann/json.hpp>

#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace headway::text {
namespace {

using Json = nlohmann::ordered_json;

Json render(const Json& job) {
  try {
    return {{"text", jinja::Template(job.at("template").get<std::string>()).render(job.at("variables"))}};
  } catch (const jinja::RaisedException& raised) {
    return {{"raised", raised.what()}};
  } catch (const jinja::TemplateError& error) {
    return {{"error", error.what()}};
  }
}

Json render_all(const Json& job) {
  Json results = Json::array();
  for (const Json& one : job.at("renders")) results.push_back(render(one));
  return results;
}

Json encode_all(const Json& job) {
  const Json& vocabulary = job.at("vocabulary");
  const Tokenizer tokenizer({vocabulary.at("tokens"), vocabulary.at("types"), vocabulary.at("merges"),
                             vocabulary.at("pre_tokenizer"),
                             vocabulary.at("pre_tokenizer") == "gemma4" ? Alphabet::characters : Alphabet::bytes});
  const auto control = job.at("parse_control").get<bool>() ? ControlTokens::parse : ControlTokens::as_text;
  Json results = Json::array();
  for (const Json& text : job.at("texts")) results.push_back(tokenizer.encode(text.get<std::string>(), control));
  return results;
}

}  // namespace
}  // namespace headway::text

int main() {
  using namespace headway::text;
  try {
    std::ios::sync_with_stdio(false);
    const Json job = Json::parse(std::cin);
    std::cout << (job.contains("renders") ? render_all(job) : encode_all(job));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
