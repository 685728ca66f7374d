#include "text/jinja/renderer.h"

#include <deque>
#include <memory>
#include <utility>

#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/printing.h"

namespace headway::text::jinja {
namespace {

class Renderer {
 public:
  /// What `block` prints.
  std::string render(const Block& block, Scope& scope) {
    std::string outer = std::exchange(out_, {});
    run(block, scope);
    return std::exchange(out_, std::move(outer));
  }

  int line() const { return evaluator_.line(); }

 private:
  Flow run(const Block& block, Scope& scope) {
    const DepthGuard guard = evaluator_.descend();
    for (const Statement& statement : block) {
      spend_steps(1);
      const Flow flow = std::visit([&](const auto& content) { return this->run(content, scope); }, statement.content);
      if (flow != Flow::next) return flow;
    }
    return Flow::next;
  }

  static Flow run(Flow flow, Scope& /*scope*/) { return flow; }

  Flow run(const Print& statement, Scope& scope) {
    print(evaluator_.evaluate(statement.expression, scope), out_);
    return Flow::next;
  }

  Flow run(const If& statement, Scope& scope) {
    for (const auto& [condition, body] : statement.branches) {
      if (evaluator_.evaluate(condition, scope).is_true()) return run(body, scope);
    }
    return run(statement.otherwise, scope);
  }

  // Each turn starts with a scope of its own, so nothing that it sets is seen by the next or after the loop.
  Flow run(const For& statement, Scope& outer) {
    const auto scope = std::make_shared<Scope>(&outer);
    const auto list = items_to_visit(statement, *scope);
    bool completed_a_turn = false;
    for (std::int64_t index = 0; index < std::ssize(list->items); ++index) {
      spend_steps(1);
      scope->variables.clear();
      scope->variables.set(loop_name_, std::make_shared<const Loop>(Loop{list, index}));
      assign(statement.target, list->items[index], *scope);
      const Flow flow = run(statement.body, *scope);
      if (flow == Flow::break_loop) break;
      if (flow == Flow::next) completed_a_turn = true;
    }
    scope->variables.clear();
    return completed_a_turn ? Flow::next : run(statement.otherwise, *scope);
  }

  std::shared_ptr<const List> items_to_visit(const For& statement, Scope& scope) {
    auto all = evaluator_.evaluate(statement.sequence, scope).iterate();
    if (!statement.condition) return all;
    List kept;
    for (const Value& item : all->items) {
      assign(statement.target, item, scope);
      if (evaluator_.evaluate(*statement.condition, scope).is_true()) kept.items.push_back(item);
    }
    return Value(std::move(kept)).iterate();
  }

  Flow run(const Set& statement, Scope& scope) {
    assign(statement.target, evaluator_.evaluate(statement.value, scope), scope);
    return Flow::next;
  }

  Flow run(const Capture& statement, Scope& outer) {
    const auto scope = std::make_shared<Scope>(&outer);
    scope->body_text = render(statement.body, *scope);
    const Value value = evaluator_.evaluate(statement.value, *scope);
    if (statement.target) {
      assign(*statement.target, value, outer);
    } else {
      print(value, out_);
    }
    return Flow::next;
  }

  Flow run(const Macro& macro, Scope& scope) {
    scope.variables.set(macro.name, Function{[this, &macro, home = scope.weak_from_this()](const Arguments& arguments) {
                          const auto outer = home.lock();
                          if (!outer) fail("the macro '{}' is called after its block has ended", macro.name.text());
                          return call(macro, *outer, arguments);
                        }});
    return Flow::next;
  }

  Value call(const Macro& macro, const Scope& outer, const Arguments& arguments) {
    spend_steps(macro.parameters.size());
    std::vector<Parameter> parameters;
    parameters.reserve(macro.parameters.size());
    for (const auto& parameter : macro.parameters) parameters.push_back({parameter.name.text(), Value()});
    std::vector<Value> values(parameters.size());
    arguments.bind_into(parameters, values);

    const auto scope = std::make_shared<Scope>(&outer);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto& [name, fallback] = macro.parameters[i];
      const bool given = i < arguments.positional.size() || arguments.named.find(name) != nullptr;
      if (!given) values[i] = fallback ? evaluator_.evaluate(*fallback, *scope) : Value::undefined(name);
      scope->variables.set(name, std::move(values[i]));
    }
    return render(macro.body, *scope);
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    spend_steps(1);
    if (target.kind == Expression::Kind::variable) {
      scope.variables.set(target.value, value);
    } else if (target.kind == Expression::Kind::attribute) {
      const Value owner = evaluator_.evaluate(target.operands.front(), scope);
      if (owner.if_namespace() == nullptr) owner.fail_expecting("a namespace to assign to");
      owner.if_namespace()->attributes.set(target.value, value);
    } else {
      const auto parts = value.iterate();
      if (parts->items.size() != target.operands.size()) {
        fail("cannot unpack {} values into {}", parts->items.size(), target.operands.size());
      }
      for (size_t i = 0; i < parts->items.size(); ++i) assign(target.operands[i], parts->items[i], scope);
    }
  }

  Evaluator evaluator_;
  std::string out_;
  Value loop_name_ = "loop";
};

}  // namespace

std::string render_program(const Program& program, const Dict& variables) {
  std::deque<Namespace> namespaces;
  const auto scope = std::make_shared<Scope>(nullptr);
  scope->variables = global_functions(namespaces);
  for (const auto& [name, value] : variables.entries()) scope->variables.set(name, value);

  Renderer renderer;
  try {
    return renderer.render(program.body, *scope);
  } catch (const RaisedException&) {
    throw;
  } catch (const Error& error) {
    throw TemplateError(renderer.line(), error.what());
  }
}

}  // namespace headway::text::jinja
