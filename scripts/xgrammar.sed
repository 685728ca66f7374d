# Corrections to five files of the pinned XGrammar. The tests in tests/server fail without the first three.

# A string with a bounded length may hold no control character, like any other in JSON.
2680s/{'\\r', '\\r'}, {'\\n', '\\n'}/{0, 0x1f}/

# A value in <parameter=KEY> has one line end on each side. More white space would be part of it.
4006,4008s/WhitespaceExpression()/ByteString("\\n")/

# When a token is ruled out, so are those that start with it, but not those that merely contain it.
315s/token.find(prefix_stack.top().first) == std::string::npos/token.rfind(prefix_stack.top().first, 0) != 0/

# A bounded repeat is unrolled twice up to this count, and each copy costs a pass over the vocabulary.
2339s/kUnzipThreshold = 128/kUnzipThreshold = 32/

# The rest lets src/chat/guide/allowance.h interrupt it at any allocation. Neither kind of message may then end the program.
97s/\[\[noreturn\]\] \(~LogFatal() noexcept(false) {\)/\1 if (!std::uncaught_exceptions())/
117s/~LogMessage() {/~LogMessage() noexcept(false) {/

# The masks are computed on our threads, which are under the same allowance.
1118s/std::optional<ThreadPool> thread_pool;/std::vector<std::function<void()>> tasks;/
1121s/thread_pool.emplace(max_threads_);//
1145s/thread_pool->Execute/tasks.push_back/
1174s/thread_pool->Join();/void RunTasks(const std::vector<std::function<void()>>\&, int); RunTasks(tasks, max_threads_);/

# It keeps the masks of rules, but not whole grammars. That cache counts neither its keys nor the errors that it keeps.
1428s/cache_enabled_(cache_enabled)/cache_enabled_(false)/
