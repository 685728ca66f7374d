# Built from its source archive. Its own CMake file insists on -Werror, link-time optimisation and Python bindings.
set(XGRAMMAR_DIR ${PROJECT_SOURCE_DIR}/.deps/xgrammar CACHE PATH "XGrammar's unpacked source archive")
if(NOT EXISTS ${XGRAMMAR_DIR}/cpp)
  message(FATAL_ERROR "XGrammar's source is not in ${XGRAMMAR_DIR}; ./run.sh --version fetches it")
endif()

file(GLOB sources ${XGRAMMAR_DIR}/cpp/*.cc ${XGRAMMAR_DIR}/cpp/converter_ext/*.cc ${XGRAMMAR_DIR}/cpp/support/*.cc)
add_library(xgrammar STATIC EXCLUDE_FROM_ALL ${sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(xgrammar
  SYSTEM PUBLIC ${XGRAMMAR_DIR}/include ${XGRAMMAR_DIR}/3rdparty/dlpack/include
  PRIVATE ${XGRAMMAR_DIR}/3rdparty/picojson)
# chat/guide/grammar_compiler.cpp takes its errors and warnings.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0)
target_compile_options(xgrammar PRIVATE -w)

# These never run while tokens are generated, and most never at all.
list(FILTER sources INCLUDE REGEX "/(converter_ext/.*|lark_converter|structural_tag|testing|compiled_grammar)\\.cc$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
