#pragma once

// The endpoints that need the tokenizer or the template, and no generation. Each returns the body of its answer, or
// throws InvalidRequest.

#include <string>

#include "chat/translator.h"
#include "server/field.h"

namespace headway::server {

using TextEndpoint = std::string (*)(const Field& body, const chat::Translator& translator);

std::string tokenize(const Field& body, const chat::Translator& translator);
std::string detokenize(const Field& body, const chat::Translator& translator);
std::string apply_template(const Field& body, const chat::Translator& translator);
std::string count_anthropic_tokens(const Field& body, const chat::Translator& translator);

}  // namespace headway::server
