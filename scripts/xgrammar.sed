# Corrections to cpp/json_schema_converter.cc of the pinned XGrammar. tests/server/test_constraints.py fails without them.

# A string with a bounded length may hold no control character, like any other in JSON.
2680s/{'\\r', '\\r'}, {'\\n', '\\n'}/{0, 0x1f}/

# A value in <parameter=KEY> has one line end on each side. More white space would be part of it.
4006,4008s/WhitespaceExpression()/ByteString("\\n")/
