#pragma once

#include <memory>

#include "chat/tools/argument_types.h"
#include "chat/tools/reading.h"

namespace headway::chat {

/// `<function=NAME> <parameter=KEY> VALUE </parameter> </function>`. Values have no quotes, so `types` tells what they
/// are. It must outlive the reader.
std::unique_ptr<CallReader> tagged_call_reader(const ArgumentTypes& types);

/// `{"name": "NAME", "arguments": {"KEY": VALUE}}`
std::unique_ptr<CallReader> json_call_reader(const ArgumentTypes& types);

/// `call:NAME{KEY:VALUE}`
std::unique_ptr<CallReader> gemma_call_reader(const ArgumentTypes& types);

}  // namespace headway::chat
