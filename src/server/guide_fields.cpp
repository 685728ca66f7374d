#include "server/guide_fields.h"

#include <fmt/core.h>

namespace headway::server {
namespace {

using chat::Constraint;

Constraint schema_of(const Field& schema) { return {Constraint::Kind::json_schema, schema.object_text()}; }

/// Chat completions wrap the schema in an object, and the other APIs do not.
std::optional<Constraint> read_format(const Field& format) {
  if (!format || format.equals("{}")) return std::nullopt;
  const std::string& type = format["type"].text();
  if (type == "text") return std::nullopt;
  if (type != "json_object" && type != "json_schema") format["type"].refuse("must be text, json_object or json_schema");
  const Field schema = format["json_schema"] ? format["json_schema"]["schema"] : format["schema"];
  if (type == "json_schema" || (schema && !schema.equals("{}"))) return schema_of(schema);
  return Constraint{Constraint::Kind::json_schema, std::string(chat::kAnyObject)};
}

std::optional<Constraint> read_constraint(const Field& body) {
  std::optional<Constraint> found;
  const auto add = [&](const Field& field, std::optional<Constraint> constraint) {
    if (found && constraint) field.refuse("cannot be combined with another format, schema or grammar");
    if (constraint) found = std::move(constraint);
  };
  for (const Field& format :
       {body["response_format"], body["text"]["format"], body["output_config"]["format"], body["output_format"]}) {
    add(format, read_format(format));
  }
  if (const Field schema = body["json_schema"]) add(schema, schema_of(schema));
  if (const Field grammar = body["grammar"]; grammar && !grammar.text().empty()) {
    add(grammar, Constraint{Constraint::Kind::grammar, grammar.text()});
  }
  return found;
}

std::optional<std::string> read_budget_message(const Field& field) {
  if (!field) return std::nullopt;
  if (field.text().size() > chat::kMaxBudgetMessageBytes) {
    field.refuse(fmt::format("is over {} bytes", chat::kMaxBudgetMessageBytes));
  }
  return field.text();
}

}  // namespace

std::optional<int> read_budget(const Field& field) {
  if (!field) return std::nullopt;
  if (field.integer() < chat::kNoBudget) field.refuse("must be -1 or more");
  return field.integer();
}

chat::GuideChoice read_guide(const Field& body) {
  return {read_constraint(body), read_budget(body.first_of({"reasoning_budget_tokens", "thinking_budget_tokens"})),
          read_budget_message(body["reasoning_budget_message"])};
}

}  // namespace headway::server
