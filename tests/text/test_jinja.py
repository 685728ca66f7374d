"""Each construct of the template language gives what Jinja2 gives, or fails where it fails."""

import random

import pytest

from tests.text.text_driver import assert_renders_match

VARIABLES = {
    "s": " héllo, Wörld 🙂\u2003\n",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [None, True, 2.5], "items": "it's"},
    "wide": {f"key{i}": i for i in range(40)},
    "m": [{"role": "user", "f": {"x": 2}}, {"role": "Tool", "f": {"x": 1}, "id": None}, {"role": "user", "f": {}}],
    "odd": "\"'\\\b\t\x00\x1f\x7f\xa0\xad\u2028é🙂<&>",
    "floats": [0.0, -0.0, 1.0, 0.1, 1e15, 1e16, 1.5e300, 0.0001, 1e-05, 2**63, -(2**63)],
}

# Each line is printed as a list, so that types show.
EXPRESSIONS = r"""
1, 1_000, 2.50, 1e3, 1E-7, true, False, none, 'a' "b", (), (1,), [1, 2,], {'a': {'b': 1}}, {1: 2, 1.0: 3}
'\n\t\\\'\x41\u00e9\U0001F642\101\0\q', "}} {% \"", odd, "it's", floats, d, missing
1 + 2 * 3, 7 / 2, -7 // 2, -7 % 3, 7 % -3, -7.5 // 2, -7.5 % 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2, true + 1, +1, 1 - -1
'ab' * 2, 2 * [1], 'a' * -1, [1] + n, (1,) + (2,), 1 ~ none ~ missing ~ 'a', 'a' + 1 ~ 2, -n[0] | abs
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, 'a' <= 'é', [1, 2] < [1, 3], [1] < [1], n == (3, 1, 2), 2 >= 2 != 1
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == other, missing == none, 'a' == none
'll' in s, '' in s, 2 in n, 'b' in d, 'z' not in d, 1 in missing, not 1 in n, missing in d, missing in n
0 or '' or [], 1 and 'a', 0 and missing.x, not none, 1 if 0 else 2 if 0 else 3, ((1 if 0) is defined)
d.b, d['A'][-1], d.z, d['items'], d.A.1, [[1]].0.0, n[3], n[-4], n['a'], none.x, s[2], s[-3], s[99], wide.key39
{}['items'] is defined, d.items is mapping, d.items is string, d['get']('b'), s.content, n.role
n[1:], n[:-1], n[::-1], n[5:], n[-9:9:2], n[2:0:-1], n[::9], n[::-9], s[1:4], s[::-2], s[-3:], ''[::-1], (1, 2)[:1]
s.strip(), s.lstrip(), s.rstrip(), s.strip(' hé\n'), 'xéx'.rstrip('èx'), '\x1c\x85a\u200b'.strip()
s.split(), s.split(','), 'a,b,'.split(',', 1), ' a  b c '.split(none, 1), ''.split(), ''.split(',')
s.startswith(' h'), s.endswith(('a', '\n')), s.find('W'), s.find('z'), 'a\r\nb\n\nc\x1dd\n'.splitlines()
s.replace('l', 'LL'), s.replace('l', '', 1), 'aé'.replace('', '-'), 'aé'.replace('', '-', 2), '-'.join(['a', 'b'])
s.upper(), s.lower(), "it's a-b".title(), 'éA b'.capitalize(), 'straße'.upper()
'{} {} {{}}'.format(1, 'a'), '{1}{0}{x}'.format(1, 2, x=n), '%s: %d%%' % ('a', 2.5), '%s' % n, '%s-%s' | format(1, none)
d.get('b'), d.get('z'), d.get('z', 5), d.items() | list, d.keys() | list, d.values() | list, dict(d, b=2)
range(3) | list, range(1, 3) | list, range(5, -1, -2) | list, range(0) | length
strftime_now('%%'), strftime_now('%d %b %Y') | length, 'a b'.split(maxsplit=0)
s | trim, 'xax' | trim('x'), none | trim, missing | trim, s | upper, n | lower
"it's a-b (c)" | title, 'aB' | capitalize
s | length, n | count, d | length, missing | length, n | string, missing | string, 12 | replace(1, 3), odd | e
'<' + '<' | safe + '"', '<' ~ '<' | safe, (' <' | safe | trim | string) + '<'
missing | default('x'), none | default('x'), '' | d('x', true), missing | default, 0 | default(1, boolean=true)
' 12 ' | int, '2.9' | int, 'x' | int(7), -2.9 | int, none | int, true | int
'1e2' | float, 'x' | float, 2 | float, -1.5 | abs
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\r\nb' | indent('> ', first=true), '' | indent
d | tojson, odd | tojson, odd | tojson(true), floats | tojson
{1: (), none: {}, true: 2} | tojson, (1e308 * 10) | tojson
m | tojson(indent=2), n | tojson(indent=0), d | tojson(indent='\t', sort_keys=true), d | tojson(separators=(',', ':'))
n | first, n | last, [] | first, s | first, d | list, 'aé' | list, missing | list, n | reverse | list, s | reverse
n | sort, n | sort(true), m | sort(attribute='role')
['b', 'A', 'a', 'B'] | sort(case_sensitive=true), n | min, ['a', 'B'] | max
d | dictsort, d | dictsort(true, reverse=true)
{'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, missing | items | list
n | join, n | join(', '), m | join('/', attribute='role'), n | sum
m[:2] | sum('f.x', 10), ['a', 'A', 1, 1, 'b'] | unique | list
m | map(attribute='f.x', default=0) | list
n | map('string') | map('replace', '1', 'x') | list, none | map('upper') | list
[0, 1, ''] | select | list, n | select('gt', 1) | list, n | reject('equalto', 1) | join, n | select('in', [1]) | list
m | selectattr('role', '==', 'user') | list, m | rejectattr('id', 'defined') | list, m | selectattr('f') | first
1 if [] | select else 0, n | select | reverse, n | select is sequence, n | select is iterable
1 is odd, 2 is even, 6 is divisibleby 3, 1 is eq(1), 1 is not in n
none is sameas none, 0 is sameas false, range is callable
""".strip().splitlines()

FAILING_EXPRESSIONS = r"""
missing.x
missing[0]
missing()
missing + 1
'a' + 1
'a' + none
[1] + (1,)
1 < 'a'
1 in 'a'
1 in none
1 / 0
1 % 0
n[::0]
n[0][1:]
none | length
n | select | length
n | select | tojson
missing | tojson
n | items | list
n | sort(colour=1)
n | nonesuch
n is nonesuch
n.append(1)
d.update({})
s.split('')
s.replace('a')
'%s %s' % 1
'{}'.format()
range(100001)
range(1, 2, 0)
'\x4'
1 +
(1
[1 2]
f(a=1, 2)
1 ? 2
""".strip().splitlines()

STATEMENTS = [
    "{% if 0 %}a{% elif n %}b{% else %}c{% endif %}{% if missing: %}a{% else %}b{% endif %}",
    "{% for x in n %}{{ (loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length, "
    "loop.previtem, loop.nextitem) }}{% endfor %}",
    "{% for x in n if x != 2 %}{{ x }}{{ loop.last }}{% endfor %}{% for x in missing %}a{% else %}b{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for x in n %}{% for y in 'aé' %}{{ loop.index }}{{ y }}{% endfor %}{{ loop.index }}{% endfor %}{{ x }}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in n %}{% break %}{% else %}a{% endfor %}{% for x in n %}{% continue %}{% else %}b{% endfor %}",
    "{% set t = 0 %}{% for x in n %}{{ t }}{% set t = t + x %}{{ t }}{% endfor %}{{ t }}",
    "{% if 1 %}{% set n = n[1:] %}{% set a, b = n %}{% endif %}{{ n }}{{ b }}{% set t = 1, 2 %}{{ t }}",
    "{% set ns = namespace({'a': 1}, t=0) %}{% for x in n %}{% set ns.t = ns.t + x %}{% endfor %}{{ ns.t, ns['a'] }}",
    "{% set t | upper | trim %} a{% set u = 1 %}{{ u }} {% endset %}[{{ t }}{{ u }}]{% set v %}{% endset %}{{ [v] }}",
    "{% filter trim | replace('a', 'b') %} a {% endfilter %}{% generation %}{% set u = 1 %}c{% endgeneration %}{{ u }}",
    "{% macro f(a, b=a ~ '!', c=none) %}{{ [a, b, c] }}{% endmacro %}{{ f(1) }}{{ f(c=2, a=3) }}{{ f() | length }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(30) }}",
    "{% macro f() %}{{ t }}{{ x }}{% set t = 5 %}{% endmacro %}{% set t = 1 %}{% for x in n %}{{ f() }}{% endfor %}",
    "{% for x in n %}{% macro f() %}{{ x }}{% endmacro %}{{ f() }}{% endfor %}",
    "a\r\nb\rc{{ 'd\r\ne' }}{{ 'f\\\ng' }}\n\n",
    "\ufeff{ { } }} %} #}{# {{ #}{% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb",
    "",
]

FAILING_STATEMENTS = [
    "{% if 1 %}",
    "{% endif %}",
    "{% for x in n %}{% endif %}",
    "{% for x in none %}{% endfor %}",
    "{% for a, b in [(1, 2, 3)] %}{% endfor %}",
    "{% break %}",
    "{% set d.b = 1 %}",
    "{% set true = 1 %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{{ }}",
    "{{ 1",
    "{{ 'a }}",
    "{# a",
    "{% raw %}a",
]

TYPE_TESTS = [
    *["defined", "undefined", "none", "boolean", "true", "false"],
    *["integer", "float", "number", "string", "mapping", "iterable", "sequence"],
]


def assert_all_give(outcome, sources):
    results = assert_renders_match([(source, VARIABLES) for source in sources])
    assert [source for source, result in zip(sources, results, strict=True) if outcome not in result] == []


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_expressions():
    assert_all_give("text", ["{{ [" + expression + "] }}" for expression in EXPRESSIONS])


def test_type_tests():
    values = "[missing, none, true, false, 0, 1, floats[-2], 1.0, '', [], (), {}, namespace()]"
    assert_all_give("text", [f"{{% for v in {values} %}}{{{{ v is {test} }}}}{{% endfor %}}" for test in TYPE_TESTS])


def test_statements():
    assert_all_give("text", STATEMENTS)


def test_failures():
    assert_all_give("error", ["{{ " + expression + " }}" for expression in FAILING_EXPRESSIONS] + FAILING_STATEMENTS)


def test_raise_exception():
    assert_all_give("raised", ["{% macro f() %}{{ raise_exception('No ' ~ n) }}{% endmacro %}{{ f() }}"])


@pytest.mark.parametrize("seed", [1, 2])
def test_random_white_space(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\xa0", "x"], k=rng.randrange(4)))

    def tag(opening, inside, closing, last_signs=("", "", "-", "+")):
        return text() + opening + rng.choice(["", "", "-", "+"]) + inside + rng.choice(last_signs) + closing

    def piece():
        return rng.choice(
            [
                tag("{{", " 1 ", "}}", ["", "-"]),
                tag("{#", " note ", "#}"),
                tag("{%", " if 1 ", "%}") + tag("{%", " endif ", "%}"),
                tag("{%", " raw ", "%}", ["", "-"]) + tag("{%", " endraw ", "%}"),
            ]
        )

    assert_all_give("text", [piece() + piece() + piece() + text() for _ in range(300)])
