"""SQL text to tokens, nested by their brackets. A list of such nodes is the unit of all else."""
import re
import string

from .wire import SqlError

OTHER_DATABASE = "elsewhere"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PLAIN = r"'[^']*(?:''[^']*)*'"
_ESCAPED = r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'"
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f])"
_UNICODE_NAME = r"""[uU]&"([^"]*(?:""[^"]*)*)"(?:\s*(?i:uescape)\s*'(.)')?"""


def _pattern(plain_string, word_prefix, unicode_name):
    return re.compile(rf"""(?:\s+|--[^\n\r]*)*(?:
          (?P<comment>/\*)
        | (?P<string>[eE]{_ESCAPED}|{plain_string}|(?P<tag>\$(?:{_LETTER}\w*)?\$).*?(?P=tag))
        | (?P<unicode>{unicode_name})
        | (?P<word>{word_prefix}{_LETTER}(?:[\w$]|[^\x00-\x7f])*)
        | (?P<quoted>"[^"]*(?:""[^"]*)*")
        | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
        | (?P<param>\$\d+)
        | (?P<op>::|<>|!=|<=|>=|=>|\|\||->>?|.)
        | (?P<end>\Z))""", re.X | re.S | re.A)


_STANDARD = _pattern(_PLAIN, "", _UNICODE_NAME)
_REDSHIFT = _pattern(_ESCAPED, r"\#?", "(?!)")


def _unicode_name(text):
    name, escape = re.fullmatch(_UNICODE_NAME, text).groups()
    escape = escape or "\\"
    return re.sub(rf"{re.escape(escape)}(?:(\w{{4}})|\+(\w{{6}})|.)",
                  lambda found: chr(int(found[found.lastindex], 16)) if found.lastindex else escape,
                  name.replace('""', '"'))


class Token:
    """`key` is a bare word in lower case or an operator; `name` is what an identifier means."""
    __slots__ = ("kind", "text", "start", "gap", "key", "name")

    def __init__(self, kind, text, start, gap, fold_quoted):
        self.kind, self.text, self.start, self.gap = kind, text, start, gap
        self.key, self.name = text if kind == "op" else "", None
        if kind == "word":
            self.key = self.name = text.translate(_LOWER)
        elif kind == "quoted":
            name = text[1:-1].replace('""', '"')
            self.name = name.translate(_LOWER) if fold_quoted else name
        elif kind == "unicode":
            self.kind, self.name = "quoted", _unicode_name(text)


class Group:
    """Nodes in round or square brackets."""
    __slots__ = ("key", "open", "items", "close")
    kind, name, text = "group", None, "("

    def __init__(self, opening):
        self.key, self.open, self.items, self.close = opening.key, opening, [], None


def _comment_end(text, at):
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, at):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    raise SqlError("42601", "unterminated /* comment", P=str(at + 1))


def _tokens(text, redshift, fold_quoted):
    match_at = (_REDSHIFT if redshift else _STANDARD).match
    at = gap_start = 0
    while (kind := (match := match_at(text, at)).lastgroup) != "end":
        start, at = match.span(kind)
        if kind == "comment":
            at = _comment_end(text, start)
        elif match[kind] in ("'", '"'):
            raise SqlError("42601", "unterminated quoted string", P=str(start + 1))
        else:
            yield Token(kind, match[kind], start, text[gap_start:start], fold_quoted)
            gap_start = at


def lex(text, redshift, fold_quoted):
    """The nodes of each statement in `text`."""
    top, open_groups = [], []
    for token in _tokens(text, redshift, fold_quoted):
        current = open_groups[-1].items if open_groups else top
        if token.key in ("(", "["):
            open_groups.append(Group(token))
            current.append(open_groups[-1])
        elif token.key not in (")", "]"):
            current.append(token)
        elif open_groups:
            open_groups.pop().close = token
        else:
            raise SqlError("42601", f'syntax error at or near "{token.text}"',
                           P=str(token.start + 1))
    if open_groups:
        raise SqlError("42601", "syntax error at end of input", P=str(len(text) + 1))
    return split(top, ";")


def split(nodes, *separators):
    parts = [[]]
    for node in nodes:
        if node.key in separators:
            parts.append([])
        else:
            parts[-1].append(node)
    return [part for part in parts if part]


def key_at(nodes, index):
    return nodes[index].key if 0 <= index < len(nodes) else ""


def starts(nodes, phrase, at=0):
    return all(key_at(nodes, at + i) == word for i, word in enumerate(phrase.split()))


def find(nodes, phrase):
    """Where `phrase` stands among `nodes`, outside brackets, or None."""
    first = phrase.partition(" ")[0]
    return next((i for i, node in enumerate(nodes)
                 if node.key == first and starts(nodes, phrase, i)), None)


def flatten(nodes):
    for node in nodes:
        if node.kind == "group":
            yield node.open
            yield from flatten(node.items)
            yield node.close
        else:
            yield node


def levels(nodes):
    """`nodes` and the contents of every bracket within."""
    yield nodes
    for node in nodes:
        if node.kind == "group":
            yield from levels(node.items)


def unwrap(nodes):
    while len(nodes) == 1 and nodes[0].key == "(":
        nodes = nodes[0].items
    return nodes


def path_at(nodes, at):
    """The tokens of the dotted name at `at`, without the dots, and the index after it."""
    if at >= len(nodes) or nodes[at].name is None:
        raise SqlError("42601", f'syntax error at or near "{nodes[at].text}"'
                       if at < len(nodes) else "syntax error at end of input")
    parts = [nodes[at]]
    while key_at(nodes, at + 1) == "." and at + 2 < len(nodes) and nodes[at + 2].name:
        at += 2
        parts.append(nodes[at])
    return parts, at + 1


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def quote_text(text):
    return "NULL" if text is None else "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def table_key(parts):
    """A table's name as PostgreSQL's regclass reads it. The database's name is left out, unless it
    is OTHER_DATABASE, whose one schema is kept under a name of two parts."""
    if len(parts) == 3 and parts[0].name == OTHER_DATABASE:
        return f'"{OTHER_DATABASE}.{parts[1].name}".{quote_name(parts[2].name)}'
    return ".".join(quote_name(part.name) for part in parts[-2:])
